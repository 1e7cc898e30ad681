"""Reading Nsight Compute's report, and what is said when there is none."""

import math
import sys
from pathlib import Path

import pytest
from sweeps.scripted_meter import cases_of

from gemmviz.compiling import toolkit
from gemmviz.gpu import counters
from gemmviz.gpu.case import ProfilerError

# The end of a report from an H100, with most columns left out: tiled, a split k in two kernels, and cuBLAS.
REPORT = Path(__file__).with_name("ncu-report.txt").read_text()


def test_a_launch_of_two_kernels_is_one_row_in_si_units():
    tiled, split, _ = counters.read_report(REPORT)
    assert (tiled["instructions"], tiled["counted_time"]) == (129_695_744, 274_656 / 1e9)
    assert (tiled["global_wavefronts"], tiled["l2_bytes"]) == (64_450_830 - 55_456_369, 32 * 15_571_936)
    assert split["instructions"] == 40_099_840 + 4_751_360
    assert split["issue_busy"] == pytest.approx((0.7921 * 48_640 + 0.525 * 8_704) / (48_640 + 8_704))
    assert math.isnan(split["l2_busy"])  # a counter that the report lacks is not known, and never 0


def test_without_ncu_the_remedy_is_named(monkeypatch):
    monkeypatch.setattr(toolkit.shutil, "which", lambda name, path: None)
    with pytest.raises(ProfilerError, match="install NVIDIA Nsight Compute"):
        counters.profile(cases_of([8]), {})


@pytest.mark.skipif(sys.platform == "win32", reason="the scripted ncu needs a #! line")
@pytest.mark.parametrize(
    ("log", "status", "remedy"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", 1, "run as root"),
        ("==ERROR== Failed to initialize the profiler", 1, r"no counters \(Failed to initialize"),
        ("==WARNING== No kernels were profiled.", 0, "No kernels were profiled"),
        (REPORT, 0, "3 launches for 1 cases"),
    ],
    ids=["permission", "error", "nothing", "miscounted"],
)
def test_a_failed_profile_names_its_cause(log, status, remedy, tmp_path, monkeypatch):
    ncu = tmp_path / "ncu"
    ncu.write_text(
        f"#!{sys.executable}\nimport sys\n"
        "assert sys.argv[sys.argv.index('--clock-control') + 1] == 'none'\n"
        f"open(sys.argv[sys.argv.index('--log-file') + 1], 'w').write({log!r})\nsys.exit({status})"
    )
    ncu.chmod(0o755)
    monkeypatch.setattr(counters, "find_tool", lambda name: str(ncu))
    with pytest.raises(ProfilerError, match=remedy):
        counters.profile(cases_of([8]), {})
