"""What a student is told about an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gemmviz.checker import Finding, Report
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.report import definition_of, describe, finding
from gemmviz.checker.run import report_of
from gemmviz.compiling.kernels import Function
from gemmviz.course.speed import Speed
from gemmviz.gpu.compiled import CompiledKernel


@dataclass(frozen=True, repr=False)
class Verdict:
    faults: tuple[Finding, ...] = ()  # why it is not solved
    report: Report | None = None  # of a kernel's last launch
    launch: str = ""
    hint_call: str = ""  # that prints a hint
    speed: Speed | None = None  # of a solved kernel
    sample: Sample | None = None  # of its timed launch

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            warnings = describe(self.report.findings if self.report else ())
            return "\n".join(filter(None, ["Solved.", str(self.speed or ""), *warnings]))
        blank = self.faults[0].kind == "blank"
        return "\n".join(
            [
                "Not solved yet." if blank or not self.launch else f"Not solved yet, with {self.launch}.",
                *describe(self.faults),
                *["This exercise does not allow that warning."] * (self.faults[0].severity == "warning"),
                *[f"Stuck? Run {self.hint_call} in a new cell."] * bool(self.hint_call),
            ]
        )


def not_a_kernel(function: Function) -> Verdict:
    message = f"Numba cannot launch {function.__name__}: put @cuda.jit above it, with no device=True."
    return Verdict((finding("will-not-compile", definition_of(function), message),))


def verdict_on(run: Execution, forbidden: Sequence[str] = (), others: Sequence[Launch] = ()) -> Verdict:
    report = report_of(run, others)
    return Verdict(faults_of(report, forbidden), report, describe_launch(run.launch))


def faults_of(report: Report, forbidden: Sequence[str] = ()) -> tuple[Finding, ...]:
    """Its errors, or else the warnings that an exercise does not allow."""
    errors = tuple(found for found in report.findings if found.severity == "error")
    return errors or tuple(
        found for found in report.findings if found.kind in (*forbidden, "will-not-compile")
    )


def with_zeroed_c(verdict: Verdict) -> Verdict:
    """For a launch that promises to clear C first."""
    assert verdict.report is not None
    kept = tuple(found for found in verdict.report.findings if found.kind != "needs-zeroed-c")
    return replace(verdict, report=replace(verdict.report, findings=kept))


def is_kernel(value: object) -> bool:
    """Whether it can be launched, which a plain function and a device function cannot."""
    is_jitted = "cuda" in type(value).__module__ and not getattr(value, "targetoptions", {}).get("device")
    return is_jitted or isinstance(value, CompiledKernel)


def describe_launch(launch: Launch) -> str:
    """The arguments with which `check` repeats it."""
    grid, block = ((*sides,) if sides.z > 1 else sides[:2] for sides in (launch.grid, launch.block))
    layout = f", layout={launch.problem.layout!r}" if launch.problem.layout != "nn" else ""
    return f"shape={launch.sizes}, grid={grid}, block={block}{layout}"
