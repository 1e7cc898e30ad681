"""Small files in each format. Their numbers are made up."""

import io
import json

import openpyxl

TABLE = [
    ["m", "n", "k", "tile", "time_ms", "power"],
    [1024, 2048, 512, 16, 1.5, 70.25],
    [100, 200, 300, 8, 0.03125, 35],
    [4096, 4096, 16384, 32, 1234.5, None],
]

CUTLASS_HEADER = (
    "Problem,Provider,OperationKind,Operation,Disposition,Status,gemm_kind,m,n,k,A,B,C,alpha,beta,"
    "split_k_slices,batch_count,swizzle_size,cta_m,cta_n,cta_k,stages,warps_m,warps_n,warps_k,Runtime,GB/s,GFLOPs"
)


def cutlass_row(m=512, time=0.25, verdict="passed,success", provider="CUTLASS", split=1, batch=1, swizzle=1):
    return (
        f"1,{provider},gemm,my_kernel_tn,{verdict},universal,{m},256,128,f16:row,f16:column,f32:column,1,0,"
        f"{split},{batch},{swizzle},128,64,32,3,2,2,1,{time},999,999"
    )


def cutlass_csv(*rows):
    return "\n".join([CUTLASS_HEADER, *rows, ""])


def cutlass_block(m=512, time=0.25, disposition="Passed"):
    timing = f"         Runtime: {time}  ms\n          Memory: 999 GiB/s\n" if time else ""
    return f"""
=============================
  Problem ID: 1

        Provider: CUTLASS
   OperationKind: gemm
       Operation: my_kernel_tn

          Status: Success
    Verification: ON
     Disposition: \x1b[1;32m{disposition}\x1b[0m

          cuBLAS: Not run

       Arguments: --gemm_kind=universal --m={m} --n=256 --k=128 --A=f16:row --B=f16:column  \\
                  --alpha=1 --beta=0 --split_k_slices=1 --batch_count=1 --swizzle_size=1  \\
                  --cta_m=128 --cta_n=64 --cta_k=32 --stages=3 --warps_m=2 --warps_n=2 --warps_k=1

{timing}"""


def tuner_cache(*entries):
    head = {"device_name": "Tesla T4", "kernel_name": "mm", "problem_size": [64, 64], "tune_params": {}}
    lines = [f'"{key}": {json.dumps(entry)}' for key, entry in enumerate(entries)]
    return json.dumps(head)[:-1] + ',\n"cache": {\n' + ",\n".join(lines) + "\n}}"


def gpperf_record(m=512, time=0.5, power="70.5", name="cutlass_simt_sgemm_128x128_8x2_tn_align1"):
    device = "Tesla T4, 7.5, 5001 MHz, 1590 MHz, 70.00 W, 40, Default, 3 MiB, 2 MiB, 1 MiB, 0 %, 0 %"
    return (
        f"1700000000,{m},256,128,{name},nn,64,64,32,2,linear_combination,2,0.5,{time},,{power}, 1500, 5001, "
        f"40, 0, 0,{device},kernel_name,{name}\narithmetic_intensity,1\nuses_shared_memory,0\n"
        f"computation_pattern,GEMM\nproblem_size_m,{m}\nproblem_size_n,256\nproblem_size_k,128,1,2,3\n"
    )


NEUSIGHT = """OPName,Latency,Device,Kernel Name,B,M,N,K
linear,0.5,Tesla T4,some_kernel,1,10,20,30
bmm,0.75,Tesla T4,some_kernel,8,10,20,30
add,0.25,Tesla T4,some_kernel,1,10,20,30
"""


def delimited(rows=TABLE, delimiter=",", decimal=".", ending="\n"):
    def cell(value):
        text = "" if value is None else str(value).replace(".", decimal if isinstance(value, float) else ".")
        return f'"{text}"' if delimiter in text else text

    return "".join(delimiter.join(map(cell, row)) + ending for row in rows)


def workbook(**sheets):
    book, contents = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(contents)
    return contents.getvalue()


EVERY_FORMAT = {
    "table": delimited(),
    "semicolons": delimited(delimiter=";", decimal=","),
    "spaces": delimited(TABLE[:3], "  "),
    "cutlass": cutlass_csv(cutlass_row(), cutlass_row(1024)),
    "console": cutlass_block() + "CSV Results:\n" + cutlass_csv(cutlass_row(), cutlass_row(1024)),
    "tuner": tuner_cache({"MWG": 64, "NWG": 32, "time": 2.5, "nvml_energy": 0.1}, {"time": 3, "times": [3]}),
    "gpperf": gpperf_record() + gpperf_record(1024),
    "gpperf tiles": "M,N,K,Tile Size,Execution Time\n512,512,512,8,6.5\n",
    "neusight": NEUSIGHT,
}
