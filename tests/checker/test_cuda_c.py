"""CUDA C as people write it, its faults, and its counts against the H200's counters."""

import subprocess
import sys
import time

import numpy as np
import pytest

import gemmviz as gv
from gemmviz.checker.profiling import trace_launch
from gemmviz.compiling import toolkit
from studies.fits.measured import kernels, rows_of

pytestmark = pytest.mark.skipif(not toolkit.has_compiler(), reason="needs the extra compile")
LAUNCH = (33, 17, 40), (2, 3), (16, 16)
TILED = """#define TILE 16
__global__ void tiled(const float* A, const float* B, float* C, int m, int n, int k) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float total = 0;
    for (int start = 0; start < k; start += TILE) {
        tile_a[y][x] = row < m && start + x < k ? A[row * k + start + x] : 0;
        tile_b[y][x] = start + y < k && col < n ? B[(start + y) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++) total += tile_a[y][i] * tile_b[i][x];
        __syncthreads();  // again
    }
    if (row < m && col < n) C[row * n + col] = total;
}
"""
# The compiler drops the third pass, and C comes out right.
OWN_ARRAY = """float two[2] = {total, total};
    for (int j = 0; j <= 2; j++) if (row < m && col < n) C[row * n + col] = two[j];"""
PLACE = "int col = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;"
AS_WRITTEN = {
    "sizes first, with alpha, beta and a sum in doubles": f"""#include <cstdint>
        #include <stdio.h>
        #define AT(matrix, r, c, ld) matrix[(r) * (ld) + (c)]
        extern "C" __global__ void sgemm(size_t M, int64_t N, const uint K, float alpha,
            const float* __restrict__ a /* m×k */, const float b[], double beta, float* c) {{
            {PLACE}
            if (row >= M || col >= N) return;
            double sum = 0;
            for (int t = 0; t < ceil(K / 3.0f); t++)
                for (int i = 3 * t; i < min(3 * t + 3, K); i++) sum += AT(a, row, i, K) * AT(b, i, col, N);
            AT(c, row, col, N) = alpha * sum + beta * AT(c, row, col, N);
        }}""",
    "structs and a function that is called": f"""
        typedef struct {{ int width, height; int stride; float* elements; }} Matrix;
        __device__ __noinline__ float cell(Matrix M, int r, int c) {{ return M.elements[r * M.stride + c]; }}
        __global__ void __launch_bounds__(256) multiply(const Matrix A, const Matrix B, Matrix C) {{
            {PLACE}
            float sum = 0;
            if (row >= C.height || col >= C.width) return;
            for (int i = 0; i < A.width; ++i) sum += cell(A, row, i) * cell(B, i, col);
            C.elements[row * C.stride + col] = sum;
        }}""",
}


def edited(*pairs):
    source = TILED
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return gv.compile_kernel(source)


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_a_kernel_alone_is_right_with_no_host_compiler(name, monkeypatch):
    monkeypatch.setattr("gemmviz.compiling.cuda_c.require_host_compiler", lambda: pytest.fail("it needs one"))
    report = gv.check(gv.compile_kernel(AS_WRITTEN[name]), *LAUNCH)
    assert report.ok, report


def test_a_whole_program_with_a_header_is_compiled_and_its_host_code_never_runs(tmp_path):
    folder = tmp_path / "my kernels ü"
    folder.mkdir()
    (folder / "tiled.cuh").write_text(TILED.replace("#define TILE 16", "template <int TILE>"))
    main = f"""#include <fstream>\n#include "tiled.cuh"  // café
        __global__ void other(float* x) {{ atomicAdd(x, 1); }}
        int main() {{ std::ofstream("{tmp_path}/ran"); tiled<16><<<1, 1>>>(0, 0, 0, 1, 1, 1); }}"""
    (folder / "main.cu").write_bytes(main.replace("\n", "\r\n").encode("cp1252"))
    kernel = gv.compile_kernel(folder / "main.cu", "tiled<8>")
    assert (kernel.shared_bytes, kernel.spill_bytes) == (2 * 8 * 8 * 4, 0) and 10 < kernel.registers <= 32
    assert gv.check(kernel, (33, 17, 40), (3, 5), (8, 8)).ok and not (tmp_path / "ran").exists()
    assert gv.check(kernel, (33, 17, 40), (3, 5), (9, 8)).findings[0].source.startswith("tile_a[y][x] =")


@pytest.mark.parametrize(
    ("pairs", "kind", "line", "words"),
    [
        # On a GPU this read lands in tile_b, and is then multiplied by 0.
        (("tile_a[y][i] *", "(tile_a[y][i] + 0 * tile_a[y][i + 1]) *"), "out-of-bounds", 10, "tile_a[256]"),
        ((TILED.splitlines()[-2], OWN_ARRAY), "out-of-bounds", 14, "its own arrays"),
        (("total = 0;", "total;"), "wrong-result", 13, "writes nan to C at row 0, column 0"),
        (("__syncthreads();  // again", ""), "race", 8, "Put a barrier, __syncthreads(), after the loop"),
        (("row < m && start + x < k ?", "start + x < k ?"), "out-of-bounds", 7, "but A has 1,320 cells"),
        (("    float total", "    if (row >= m) return; float total"), "divergent-barrier", 9, "has left"),
        (("C[row * n + col] = total", "*(float2*)&C[col] = {total, total}"), "misaligned", 13, "8 bytes"),
        (("start += TILE", "start += m < 0"), "endless-loop", 6, "never to end"),
        (("    float total = 0", "    float total = clock() == 1"), "unsupported", 5, "cannot run"),
    ],
)  # fmt: skip
def test_a_fault_is_found_at_its_line_in_the_words_of_c(pairs, kind, line, words):
    found = gv.check(edited(*pairs), *LAUNCH).findings[0]
    assert (found.kind, found.line) == (kind, line) and words in " ".join(found.message.split()), found
    assert "cuda." not in found.message and found.source


@pytest.mark.parametrize("waits", [True, False])
def test_an_asynchronous_copy_arrives_only_when_it_is_waited_for(waits):
    kernel = gv.compile_kernel("""#include <cuda_pipeline.h>
        __global__ void copy(const float* x, float* out, int waits) {
            __shared__ float tile[2][32];
            for (int j = 0; j < 2; j++) {
                __pipeline_memcpy_async(&tile[j][threadIdx.x], &x[32 * j + threadIdx.x], 4);
                __pipeline_commit();
            }
            if (waits) __pipeline_wait_prior(0); else __pipeline_wait_prior(1);
            __syncthreads();
            for (int j = 0; j < 2; j++) out[32 * j + threadIdx.x] = tile[j][31 - threadIdx.x];
        }""")
    x, out = np.arange(64, dtype=np.float32).reshape(2, 32), np.zeros((2, 32), np.float32)
    report = gv.simulate(kernel, 1, 32, x, out, int(waits))
    assert (out[0] == x[0, ::-1]).all() and (out[1] == x[1, ::-1]).all() == waits == report.ok, report


@pytest.mark.parametrize(
    ("source", "name", "words"),
    [
        (TILED.replace("float total", "flot total"), None, 'Line 5: error: identifier "flot" is undefined'),
        (TILED.replace("total = 0", "total = ..."), None, "Replace each ... with your own code"),
        (TILED + TILED.replace("tiled", "other"), None, "has tiled and other: give the name"),
        (TILED.replace("#define TILE 16", "template <int TILE>"), None, "A template needs its arguments"),
        ("absent.cu", None, "absent.cu is no file"),
        (TILED + " " * 2**20, None, "the limit is 1,048,576"),
        (3, None, "not int"),
    ],
    ids=range(7),
)
def test_what_does_not_compile_is_refused_with_its_cause(source, name, words):
    with pytest.raises(ValueError, match=words):
        gv.compile_kernel(source, name)


def test_arguments_of_another_type_are_refused():
    doubles = gv.compile_kernel(TILED.replace("float", "double"))
    with pytest.raises(ValueError, match="takes an array of float64 as A, and gets an array of float32"):
        gv.check(doubles, *LAUNCH)
    a, b, c = np.random.default_rng(0).random((3, 16, 16))
    with pytest.raises(ValueError, match="a number that fits int32 as k, and gets 2147483648"):
        gv.simulate(doubles, 1, (16, 16), a, b, c, 16, 16, 2**31)
    assert gv.simulate(doubles, 1, (16, 16), a, b, c, 16, 16, 16).ok
    np.testing.assert_allclose(c, a @ b, rtol=1e-14)


def test_a_compiler_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(toolkit, "MOST_SECONDS", 0.01)
    with pytest.raises(ValueError, match="Compiling took over"):
        gv.compile_kernel(TILED)


def test_a_huge_grid_or_k_gets_a_quick_answer():
    kernel, began = edited(), time.process_time()
    for m, n, k in ((40_000, 40_000, 64), (16, 16, 10**8)):
        trace = trace_launch(kernel, (m, n, k), (n // 16, m // 16), (16, 16))
        assert trace.profile.multiply_adds.item() == m * n * k
    assert time.process_time() - began < 5


@pytest.mark.parametrize(
    "name", ["c-spills-128x128-8x8-4", "c-ring-128x128x8-4", "c-split-16-4", "large-64x16-4x4-ahead"]
)
def test_counts_and_registers_are_those_that_were_measured(name):
    row = rows_of("h200-compiled").query("config == @name and m == 2048").iloc[0]
    student, shape = kernels()[name], (2048, 2048, 2048)
    options = {"shared_bytes": student.shared_bytes}
    found = gv.model_for("H200").predict_kernel(student.kernel, shape, *student.launch(*shape), **options)
    assert found.counted_from == "machine code" and not found.registers_estimated
    assert found.time_low < row.time < found.time_high or "spills" in name
    if f"CUDA {toolkit.tool_version('ptxas')}," in row.compiler:
        assert (found.registers, found.shared_bytes) == (row.registers, row.shared_bytes)
        assert found.instructions == pytest.approx(row.instructions, rel=0.005)
        wavefronts = found.shared_wavefronts + found.global_wavefronts
        assert wavefronts == pytest.approx(row.shared_wavefronts + row.global_wavefronts, rel=0.06)


def test_loading_ahead_hides_the_wait_and_another_gpu_gives_only_its_registers():
    plain, ahead = (kernels()[f"c-prefetch-32x32x8-2x2-{each}"] for each in ("off", "on"))
    traces = [trace_launch(each.kernel, 1024, *each.launch(1024, 1024, 1024)) for each in (plain, ahead)]
    assert traces[1].profile.l2_round_trips < 0.9 * traces[0].profile.l2_round_trips
    on_t4 = traces[0].for_gpu((7, 5)).profile
    assert on_t4.instructions == traces[0].profile.instructions
    assert on_t4.registers == traces[0].launch.binary((7, 5)).registers != traces[0].profile.registers


@pytest.mark.parametrize(("platform", "words"), [("linux", '".[compile]"'), ("darwin", "Binder or Colab")])
def test_without_the_compiler_the_message_says_what_to_do(platform, words, no_compiler, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(ValueError) as refusal:
        gv.compile_kernel(TILED)
    assert words in str(refusal.value)


def test_the_magic_defines_each_kernel_and_leaves_none_after_an_error():
    script = f"""from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("import gemmviz")
shell.run_cell({"%%cuda_c" + chr(10) + TILED!r})
print(shell.user_ns["tiled"])
shell.run_cell({"%%cuda_c" + chr(10) + TILED.replace("float total", "flot total")!r})
print("tiled" in shell.user_ns)"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (
        ran.stdout.split("\n")[:2] == ["<compiled kernel tiled>", "False"] and "Line 6: error" in ran.stderr
    )


def test_a_path_object_in_sys_path_does_not_stop_the_compiler(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    assert gv.compile_kernel(TILED).registers > 0
