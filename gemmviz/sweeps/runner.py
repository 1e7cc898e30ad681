"""Runs cases into a file: resumes, keeps to a budget, and journals each row as it comes."""

import math
import random
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import xarray as xr
from tqdm.auto import tqdm

from gemmviz.datasets.files import PathLike
from gemmviz.datasets.journal import Journal, open_journal
from gemmviz.datasets.schema import COUNTERS, device_of, from_rows
from gemmviz.devices import Device
from gemmviz.gpu.case import Case, GpuFaultError, Meter, ProfilerError
from gemmviz.sweeps.cluster import ClusterGpus
from gemmviz.sweeps.local import LocalGpu, OutOfTime
from gemmviz.sweeps.resume import note_cap, resume, uncounted

if TYPE_CHECKING:
    from distributed import Client

TIME_CAP = 5.0
# Cases. The profiler starts Python for each of its passes, and an interrupt loses them.
PROFILED_AT_ONCE = 250
LOG_PERIOD = 20.0  # seconds between reports of progress, where nobody is watching
SAVING_SECONDS, SAVING_SECONDS_A_ROW = 1.5, 5e-5  # the end of a budget is kept for saving


def run_cases(
    cases: Sequence[Case],
    path: PathLike,
    make_meter: Callable[[], Meter],
    expected_seconds: Callable[[Case, Device], float],
    *,
    references: Sequence[Case] = (),
    deadline: float = math.inf,
    time_cap: float = TIME_CAP,
    client: "Client | str | None" = None,
) -> xr.Dataset:
    """All the runs at `path`, after measuring the cases that it lacks.

    `references` are measured on each GPU whenever anything is. `deadline` is on time.monotonic's clock.
    """
    cases = list(dict.fromkeys(cases))
    random.Random(0).shuffle(cases)  # so that any prefix is a fair sample
    with open_journal(path) as journal:
        before = journal.runs.sizes["run"]
        deadline -= SAVING_SECONDS + SAVING_SECONDS_A_ROW * (before + len(cases))
        gpus = LocalGpu(make_meter, deadline) if client is None else ClusterGpus(client, make_meter, deadline)
        complete = False
        with closing(gpus), suppress(OutOfTime):
            device = _open(gpus, journal)
            todo = _remaining(gpus, journal, cases, references, time_cap)
            before = journal.runs.sizes["run"]
            expected = (expected_seconds(case, device) for case in todo)
            seconds = sum(each for each in expected if each <= time_cap) / gpus.count
            _say(
                f"{len(todo):,} of {len(cases):,} cases to measure on {gpus.count} × {device.name}: "
                f"about {_duration(seconds)} (estimated)."
            )
            if todo:
                rows = gpus.measure(todo, time_cap, references)
                with _progress("Measuring", len(todo) + gpus.count * len(references)) as bar:
                    for row in rows:
                        journal.append(note_cap(row, time_cap))
                        bar.update()
            if any(case.counters for case in cases):
                _add_counters(gpus, journal, cases)
            complete = True
    _report(journal.runs, before, path, complete)
    return journal.runs


def _progress(label: str, total: int | None = None) -> tqdm:
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    period = 0.1 if is_watched else LOG_PERIOD
    return tqdm(desc=label, total=total, smoothing=0, mininterval=period, maxinterval=period, delay=period)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"


def _open(gpus: LocalGpu | ClusterGpus, journal: Journal) -> Device:
    provenance, shared = gpus.open()
    if others := set(journal.runs.gpu.values) - {provenance["gpu"]}:
        raise ValueError(
            f"{journal.path} holds runs of {', '.join(sorted(others))}, and this GPU is {provenance['gpu']}: "
            "give another path."
        )
    if shared:
        warnings.warn("Another process is using the GPU: rows will be flagged shared-gpu.", stacklevel=4)
    return device_of(from_rows([provenance]))


def _remaining(
    gpus: LocalGpu | ClusterGpus,
    journal: Journal,
    cases: list[Case],
    references: Sequence[Case],
    time_cap: float,
) -> list[Case]:
    with _progress("Compiling") as bar:

        def on_built(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        hashes = gpus.build([*cases, *references], on_built)
    runs, todo = resume(journal.runs, dict(zip([*cases, *references], hashes, strict=True)), time_cap)
    if runs is not journal.runs:
        if stale := int((runs.status == "stale").sum() - (journal.runs.status == "stale").sum()):
            _say(f"{stale:,} rows are of kernels that have changed since: they are now marked stale.")
        journal.rewrite(runs)
    repeated = set(references)
    return [case for case in todo if case not in repeated]


def _add_counters(gpus: LocalGpu | ClusterGpus, journal: Journal, cases: list[Case]) -> None:
    """After all times are saved, since profiling may be refused."""
    journal.fold()
    waiting = uncounted(journal.runs, cases)
    rows, done = list(waiting), 0
    with _progress("Counting", len(rows)) as bar:
        while some := rows[done : done + PROFILED_AT_ONCE]:
            try:
                counted = gpus.profile([waiting[row] for row in some])
            except (ProfilerError, GpuFaultError) as error:
                _say(f"{error} The times are kept, and the same sweep adds the counters later.")
                break
            runs = journal.runs.copy(deep=True)
            for name in COUNTERS:
                runs[name].values[some] = [counts[name] for counts in counted]
            journal.rewrite(runs)
            done += len(some)
            bar.update(len(some))
    _say(f"Counters were added to {done:,} of the {len(rows):,} rows that lacked them.")


def _report(runs: xr.Dataset, before: int, path: PathLike, complete: bool) -> None:
    statuses = Counter(runs.status.values[before:])
    added = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()) or "none"
    ending = "" if complete else " The budget is spent: run the same sweep again to go on."
    _say(f"New rows: {added}. {path} holds {runs.sizes['run']:,}.{ending}")
