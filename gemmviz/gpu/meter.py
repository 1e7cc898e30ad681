"""Measures one case at a time on this process's GPU."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import cupy as cp

from gemmviz.compiling.cubin import Binary
from gemmviz.compiling.toolkit import BuildError
from gemmviz.datasets.schema import device_fields
from gemmviz.gpu.build import build, build_all, compiler_versions
from gemmviz.gpu.case import Case, GpuFaultError
from gemmviz.gpu.counters import profile
from gemmviz.gpu.cublas import cublas_version
from gemmviz.gpu.driver import current_gpu, live_device
from gemmviz.gpu.estimate import launch_seconds
from gemmviz.gpu.launch import Prepared, prepare
from gemmviz.gpu.nvml import Sensor, gpu_uuid
from gemmviz.gpu.partition import partition_stream
from gemmviz.gpu.power import sustained_power
from gemmviz.gpu.timing import LONG_LAUNCH, SteadyLoad, replay
from gemmviz.gpu.trial import run_trial
from gemmviz.gpu.workload import Pools
from gemmviz.kernels.own import OwnKernel
from gemmviz.kernels.variant import Operands, Variant, packed_operands, variants_of_launch
from gemmviz.problem import Row

REPLAYS = 3


class GpuMeter:
    def __init__(self) -> None:
        self._index = index = current_gpu()
        self.sensor = Sensor(gpu_uuid(index))
        self.device = live_device(index)
        if not math.isnan(self.sensor.power_limit):
            self.device = replace(self.device, power_limit=self.sensor.power_limit)
        self._cublas = cublas_version(index)
        self._idle_power = self.sensor.power()
        self._stream = cp.cuda.Stream(non_blocking=True)
        self._pools = Pools()
        self._unbuildable: dict[Variant, BuildError] = {}

    def provenance(self) -> Row:
        return device_fields(self.device) | {
            "idle_power": self._idle_power,
            "board": self.sensor.board,
            "driver": self.sensor.driver,
            "compiler": f"{compiler_versions()}, {self._cublas}",
            "method": _method("warm"),
            "date": datetime.now(UTC).date().isoformat(),
            "source": "gemmviz sweep",
        }

    def is_shared(self) -> bool:
        return self.sensor.loaded_by_others()

    def _variants(self, case: Case) -> list[Variant]:
        """Its main kernel comes first."""
        if case.config.family.is_library or case.config.refusal(case.problem, self.device):
            return []
        return variants_of_launch(case.config, case.problem, packed_operands(case.problem), self.device.cc)

    def build(self, cases: Sequence[Case], on_built: Callable[[int, int], None]) -> list[str]:
        built = build_all((variant for case in cases for variant in self._variants(case)), on_built)
        self._unbuildable |= {variant: why for variant, why in built.items() if isinstance(why, BuildError)}
        return [self._hash(case, next(map(built.get, self._variants(case)), None)) for case in cases]

    def _hash(self, case: Case, binary: Binary | BuildError | None) -> str:
        if not isinstance(binary, Binary):
            return self._cublas if case.config.family.is_library else ""
        return binary.kernel_hash + (case.config.launch if isinstance(case.config, OwnKernel) else "")

    def measure(self, case: Case, time_cap: float) -> Row:
        problem, config = case.problem, case.config
        if refusal := config.refusal(problem, self.device):
            return {"status": "unsupported", "reason": refusal}
        if (expected := launch_seconds(config, problem, self.device)) > time_cap:
            reason = f"A launch would take about {expected:.2g} s, past the cap of {time_cap:g} s."
            return {"status": "skipped", "reason": reason}
        for why in filter(None, map(self._unbuildable.get, self._variants(case))):
            return {"status": "failed", "reason": str(why)}
        try:
            stream = partition_stream(self._index, case.sm_partition) if case.sm_partition else self._stream
        except ValueError as error:
            return {"status": "unsupported", "reason": str(error)}
        try:
            with stream:
                return self._time(case)
        except Exception as error:
            try:
                stream.synchronize()
            except cp.cuda.runtime.CUDARuntimeError as fault:
                raise GpuFaultError(f"{config} on {problem} broke the CUDA context: {fault}") from error
            return {"status": "failed", "reason": str(error)}

    def profile(self, cases: Sequence[Case]) -> list[Row]:
        return profile(cases, {variant: build(variant) for case in cases for variant in self._variants(case)})

    def prepare(self, case: Case, operands: Operands, workspace: cp.ndarray | None) -> Prepared:
        return prepare(case.problem, case.config, operands, workspace, case.sm_partition)

    def _time(self, case: Case) -> Row:
        trial = run_trial(self._pools, case.problem, case.cache, partial(self.prepare, case))
        row: Row = {**trial.launches[0].facts, "error": trial.error, "method": _method(case.cache)}
        graph = trial.graph
        if graph is None:
            return row | {"status": "wrong", "reason": "The result differs from the float64 reference."}
        times = replay([graph] * REPLAYS) if graph.seconds < LONG_LAUNCH else [graph.seconds / graph.launches]
        middle = statistics.median(times)
        spread = (max(times) - min(times)) / middle if len(times) > 1 else math.nan
        row |= {"status": "ok", "time": middle, "time_spread": spread, "repeats": len(times) * graph.launches}
        if case.power and graph.before:
            return row | {"reason": "It is too small to stay cold under a steady load, so it has no power."}
        if case.power:
            row |= sustained_power(self.sensor, SteadyLoad(graph))
        return row


def _method(cache: str) -> str:
    return f"CUDA graph, {cache} L2, verified against float64"
