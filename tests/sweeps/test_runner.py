import errno
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import psutil
import pytest
from sweeps.scripted_meter import CRASHES, FAULTS, HANGS, RAISES, ScriptedMeter, cases_of, run

import gemmviz as gv
from gemmviz.datasets.journal import open_journal
from gemmviz.gpu.case import NoGpuError
from gemmviz.sweeps import local, runner


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.nc"


def measured(log):
    return [int(line.split()[0]) for line in Path(log).read_text().splitlines()]


def lines_in(file):
    return file.read_bytes().count(b"\n") if file.exists() else 0


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.005)


def start_script(path, program):
    """As a user's script would be: with no `if __name__ == "__main__"`."""
    script = path.with_name("script.py")
    # A shell's background job inherits an ignored SIGINT.
    interruptible = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script.write_text(
        f"{interruptible}\nfrom sweeps.scripted_meter import *\npath = {str(path)!r}\n{program}"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, script], env=environment, stderr=subprocess.PIPE, text=True)


def test_rows_are_complete_shuffled_and_never_repeated(path, capsys):
    log = str(path.with_name("log"))
    runs = run(cases_of(range(1, 201)) * 2, path, ScriptedMeter(log=log))
    assert "200 of 200 cases to measure on 1 × H200 SXM: about 2 s" in capsys.readouterr().err
    assert runs.identical(gv.load(path)) and (runs.time == runs.m * 1e-6).all()
    first = runs.isel(run=0)
    assert (first.config, first.threads, first.gpu_sms, first.kernel_hash) == (
        "tiled-16",
        256,
        132,
        "tiled-16-v1",
    )
    assert 70 < runs.m[:40].mean() < 130

    again = cases_of([1, 201]) + cases_of([2], power=True) + cases_of([3], experiment="repeat")
    for _ in range(2):
        assert run(again, path, ScriptedMeter(log=log)).sizes["run"] == 203
    assert sorted(measured(log)[200:]) == [2, 3, 201]
    assert not Path(f"{path}.journal").exists()


def test_a_bad_kernel_is_a_row_and_the_sweep_goes_on(path, monkeypatch):
    monkeypatch.setattr(local, "HANG_SECONDS", 2)
    monkeypatch.setattr(local, "HANG_CAPS", 0)
    cases = cases_of([*range(1, 21), FAULTS, CRASHES, HANGS, RAISES, 8000], power=True)
    runs = run(cases, path).sortby("m")
    assert runs.status.values.tolist() == ["ok"] * 20 + ["skipped"] + ["failed"] * 4
    for reason, cause in zip(runs.reason.values[-4:], ["illegal", "crashed", "hung", "memory"], strict=True):
        assert cause in reason
    assert run(cases, path).sizes["run"] == 25


def test_interrupts_and_kills_at_random_points_change_nothing(path):
    cases, journal, chance = cases_of(range(1, 301)), Path(f"{path}.journal"), random.Random(1)
    log = str(path.with_name("log"))
    program = f"run(cases_of(range(1, 301)), path, ScriptedMeter(pause=0.01, log={log!r}))"
    endings = [signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGKILL]
    for ending in endings:
        enough = lines_in(Path(log)) + chance.randint(5, 40)
        with start_script(path, program) as script:
            wait_until(lambda enough=enough: lines_in(Path(log)) >= enough and lines_in(journal) > 2)
            workers = psutil.Process(script.pid).children()
            script.send_signal(ending)
            script.communicate(timeout=30)  # which also waits for the worker to let go of stderr
        assert len(workers) == 1
        if ending == signal.SIGINT:
            assert not journal.exists() and gv.load(path).sizes["run"] > 0
        else:
            journal.write_bytes(journal.read_bytes()[: -chance.randint(2, 200)])
    resumed = run(cases, path, ScriptedMeter(log=log))
    assert resumed.equals(run(cases, path.with_name("whole.nc")))
    assert len(measured(log)) < 300 + 10 * len(endings)  # only torn rows and those in flight are redone


def test_a_full_disk_loses_no_journalled_row(path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    with start_script(path, f"{limit}\nrun(cases_of(range(1, 101)), path)") as script:
        assert f"Errno {errno.EFBIG}" in script.communicate(timeout=60)[1]
    kept, log = lines_in(Path(f"{path}.journal")) - 1, path.with_name("log")
    runs = run(cases_of(range(1, 101)), path, ScriptedMeter(log=str(log)))
    assert sorted(runs.m.values) == list(range(1, 101))
    assert kept > 10 and len(measured(log)) == 100 - kept


def test_a_budget_is_kept_and_the_next_part_resumes_on_another_board(path):
    cases, references = cases_of(range(1, 501)), cases_of([7, 8], experiment="reference")
    deadline = time.monotonic() + 4
    part = run(cases, path, ScriptedMeter(pause=0.02), references=references, deadline=deadline)
    assert time.monotonic() < deadline + 1 and 2 < part.sizes["run"] < 200
    for _ in range(2):
        runs = run(cases, path, ScriptedMeter(board="board-b"), references=references).to_dataframe()
    assert sorted(runs.m[runs.experiment == ""]) == list(range(1, 501))
    assert runs.board[runs.experiment == "reference"].tolist() == ["board-a"] * 2 + ["board-b"] * 2


def test_a_budget_also_ends_compiling(path, capsys):
    began = time.monotonic()
    assert run(cases_of([1]), path, ScriptedMeter(build_pause=60), deadline=began + 2.2).sizes["run"] == 0
    assert time.monotonic() - began < 5 and "budget is spent" in capsys.readouterr().err


def test_rows_of_changed_code_turn_stale_and_others_stand(path):
    cases = cases_of([1]) + cases_of([2], "cublas")
    run(cases, path)
    runs = run(cases, path, ScriptedMeter(code="v2")).sortby(["m", "kernel_hash"])
    assert runs.status.values.tolist() == ["stale", "ok", "ok"]
    assert runs.kernel_hash.values.tolist() == ["tiled-16-v1", "tiled-16-v2", ""]


def test_a_higher_time_cap_measures_what_was_skipped(path):
    cases = cases_of([1, 3000])
    assert sorted(run(cases, path, time_cap=2).status.values) == ["ok", "skipped"]
    assert run(cases, path, time_cap=4).status.values.tolist() == ["ok", "ok"]


def test_another_gpu_model_is_refused(path):
    run(cases_of([1]), path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="H200 SXM.*H100 SXM.*another path"):
        run(cases_of([1, 2]), path, ScriptedMeter(gpu="H100 SXM"))
    assert path.read_bytes() == before


def test_a_shared_gpu_warns_and_flags(path):
    with pytest.warns(UserWarning, match="Another process"):
        assert run(cases_of([1]), path, ScriptedMeter(shared=True)).flags.item() == "shared-gpu"


def test_no_gpu_is_said_plainly_and_leaves_no_file(path):
    with pytest.raises(NoGpuError, match="find one"):
        run(cases_of([1]), path, ScriptedMeter(gpu=""))
    assert list(path.parent.iterdir()) == []


def test_a_second_sweep_on_one_path_is_refused(path):
    with open_journal(path), pytest.raises(ValueError, match="Another sweep"):
        run(cases_of([1]), path)


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOLCK, "No locks available"), NotImplementedError("no flock")]
)
def test_a_folder_without_locks_works_with_a_warning(path, monkeypatch, error):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.warns(UserWarning, match="has no file locks"):
        assert run(cases_of([1]), path).status.item() == "ok"


def test_a_kernel_that_did_not_build_is_tried_again_and_leaves_one_row(path, capsys):
    for _ in range(2):
        assert run(cases_of([1]), path, ScriptedMeter(compiler=False)).status.item() == "failed"
        assert "1 of 1 cases" in capsys.readouterr().err
    assert run(cases_of([1]), path).status.item() == "ok"


def test_without_a_profiler_the_times_are_kept_and_a_later_sweep_adds_the_counters(path, monkeypatch, capsys):
    monkeypatch.setattr(runner, "PROFILED_AT_ONCE", 2)
    cases = cases_of([1, 2, 3, 8000], counters=True) + cases_of([4])
    timed = run(cases, path, ScriptedMeter(profiler=False))
    assert "Counters need ncu: install it. The times are kept" in capsys.readouterr().err
    assert timed.time.count() == 4 and not timed.instructions.count()
    counted = run(cases, path)
    assert counted.time.equals(timed.time) and counted.identical(gv.load(path))
    assert counted.sortby("m").instructions.fillna(0).values.tolist() == [1, 2, 3, 0, 0]
