"""Hardware counters, from Nsight Compute. Nothing here imports CUDA: `profiled.py` makes the launches."""

import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from gemmviz.compiling.cubin import Binary
from gemmviz.compiling.toolkit import BuildError, child_environment, find_tool
from gemmviz.devices import SECTOR_BYTES
from gemmviz.gpu.case import Case, ProfilerError
from gemmviz.kernels.variant import Variant
from gemmviz.problem import Row

_TOTALS = {
    "counted_time": "gpu__time_duration.sum",
    "instructions": "smsp__inst_executed.sum",
    "wavefronts": "l1tex__data_pipe_lsu_wavefronts.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "l2_sectors": "lts__t_sectors_srcunit_tex.sum",  # the SMs', without those between the L2's halves
    "dram_bytes": "dram__bytes.sum",
}
_PERCENTAGES = {
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "issue_busy": "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    "fma_busy": "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "tensor_busy": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "l1_busy": "l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed",
    "l2_busy": "lts__t_sectors.avg.pct_of_peak_sustained_elapsed",  # lts__throughput would double the passes
    "dram_busy": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
}
_OPTIONS = (
    # Replaying one kernel would save and restore memory between passes, and so change what the L2 holds.
    *("--replay-mode", "application", "--cache-control", "none", "--clock-control", "none"),
    *("--profile-from-start", "off", "--csv", "--page", "raw", "--print-units", "base"),
)


def find_ncu() -> str:
    try:
        return find_tool("ncu")
    except BuildError:
        raise ProfilerError(
            "Counters need ncu: install NVIDIA Nsight Compute, and put it on the PATH."
        ) from None


def profile(cases: Sequence[Case], binaries: Mapping[Variant, Binary]) -> list[Row]:
    """The schema's COUNTERS for each case. `binaries` spare the profiled process its compiling."""
    metrics = ",".join([*_TOTALS.values(), *_PERCENTAGES.values()])
    with tempfile.TemporaryDirectory() as folder:
        request, log = Path(folder, "cases.pickle"), Path(folder, "counters.csv")
        request.write_bytes(pickle.dumps((cases, binaries)))
        log.touch()
        command = [find_ncu(), *_OPTIONS, "--metrics", metrics, "--log-file", str(log)]
        command += [sys.executable, "-m", "gemmviz.gpu.profiled", str(request)]
        environment = child_environment() | {"LC_ALL": "C"}  # ncu writes numbers in the locale's way
        run = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        report = log.read_text(errors="replace")
    said = os.linesep.join([report, run.stdout, run.stderr])
    if "ERR_NVGPUCTRPERM" in said:
        raise ProfilerError(
            "This user may not read the GPU's counters: run as root, or have the administrator allow it as "
            "https://developer.nvidia.com/ERR_NVGPUCTRPERM describes."
        )
    if run.returncode or '"Kernel Name"' not in report:
        cause = re.findall(r"^\w+Error: .*|(?<===ERROR== ).*", said, re.MULTILINE) or [said.strip()[-300:]]
        raise ProfilerError(f"ncu gave no counters ({cause[0].strip()}): try it on a program of your own.")
    rows = read_report(report)
    if len(rows) != len(cases):
        raise ProfilerError(f"ncu reports {len(rows)} launches for {len(cases)} cases: try a newer ncu.")
    return rows


def read_report(report: str) -> list[Row]:
    """A row for each stream. A launch can be several kernels: totals add up, and shares weigh by time."""
    lines = [line for line in report.splitlines() if line.startswith('"')]
    del lines[1]  # the units
    kernels = pd.read_csv(io.StringIO("\n".join(lines)), thousands=",")
    names = {metric: name for name, metric in (_TOTALS | _PERCENTAGES).items()}
    counts, streams = kernels.reindex(columns=list(names)).rename(columns=names), kernels["Stream"]
    totals = counts[list(_TOTALS)].groupby(streams, sort=False).sum(min_count=1)
    weighted = counts[list(_PERCENTAGES)].mul(counts.counted_time, axis=0)
    shares = weighted.groupby(streams, sort=False).sum(min_count=1).div(100 * totals.counted_time, axis=0)
    totals["global_wavefronts"] = totals.pop("wavefronts") - totals.shared_wavefronts
    totals["l2_bytes"] = SECTOR_BYTES * totals.pop("l2_sectors")
    totals["counted_time"] /= 1e9
    return totals.join(shares).astype(float).to_dict("records")
