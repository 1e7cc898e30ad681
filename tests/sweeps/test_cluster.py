import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest
from sweeps.scripted_meter import FAULTS, ScriptedMeter, cases_of, run

import gemmviz as gv
from gemmviz.sweeps.cluster import BATCH

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        yield client


def test_two_workers_on_one_gpu_are_refused(client, tmp_path):
    with pytest.raises(ValueError, match="share a GPU"):
        run(cases_of([1]), tmp_path / "runs.nc", client=client)


def test_each_gpu_measures_the_references(client, tmp_path):
    references = cases_of([7], experiment="reference")
    meter, address = ScriptedMeter(board=None), client.scheduler.address
    runs = run(cases_of([1, 2, 3]), tmp_path / "runs.nc", meter, references=references, client=address)
    assert sorted(runs.m.values) == [1, 2, 3, 7, 7]
    assert set(runs.board.values[runs.m == 7]) == set(map(str, client.run(os.getpid).values()))


def test_the_command_needs_only_the_schedulers_address(client, tmp_path):
    words = ["sweep", "runs.nc", "--shapes", "8,16", "--configs", "naive", "--counters"]
    program = (
        "from gemmviz.cli import main; from gemmviz.sweeps import sweep; import sweeps.scripted_meter as s\n"
        f"sweep.gpu_meter = s.ScriptedMeter(board=None)\n"
        f"raise SystemExit(main({[*words, '--scheduler', client.scheduler.address]}))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True
    )  # no other client
    assert sorted(gv.load(tmp_path / "runs.nc").instructions.values) == [8, 16]


def test_killing_a_worker_loses_and_doubles_no_row(client, tmp_path):
    cases, log = cases_of([*range(1, 200), FAULTS]), tmp_path / "log"
    victim = min(client.run(os.getpid).values())
    log.touch()

    def kill_midway():
        """Once both meters are well into their second batch, so that each has handed in rows."""
        while sum(count > 1.5 * BATCH for count in Counter(log.read_text().split()[1::2]).values()) < 2:
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)

    threading.Thread(target=kill_midway, daemon=True).start()
    runs = run(
        cases, tmp_path / "runs.nc", ScriptedMeter(board=None, pause=0.01, log=str(log)), client=client
    )
    assert victim not in client.run(os.getpid).values() and len(set(runs.board.values)) >= 2
    whole = run(cases, tmp_path / "whole.nc")
    assert runs.drop_vars("board").sortby("m").equals(whole.drop_vars("board").sortby("m"))
