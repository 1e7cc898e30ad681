"""What a student is told about an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gemmviz.checker import Finding, Report
from gemmviz.checker.report import describe

if TYPE_CHECKING:
    from gemmviz.course.speed import Speed


@dataclass(frozen=True, repr=False)
class Verdict:
    faults: tuple[Finding, ...] = ()  # why it is not solved
    report: Report | None = None  # of a kernel's last launch
    launch: str = ""
    hint: str = ""  # the first one, which is shown only when asked for
    exercise: str = ""
    speed: "Speed | None" = None  # of a solved kernel
    untimed: str = ""  # why a solved kernel has none

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            warnings = describe(self.report.findings if self.report else ())
            return "\n".join(filter(None, ["Solved.", str(self.speed or self.untimed), *warnings]))
        blank = self.faults[0].kind == "blank"
        return "\n".join(
            [
                "Not solved yet." if blank or not self.launch else f"Not solved yet, with {self.launch}.",
                *describe(self.faults),
                f"Stuck? Run course.hint({self.exercise}) in a new cell.",
            ]
        )


def describe_launch(shape: Sequence[int], grid: Sequence[int], block: Sequence[int]) -> str:
    return f"shape={shape}, grid={grid}, block={block}"


def faults_of(report: Report, forbidden: Sequence[str] = ()) -> tuple[Finding, ...]:
    """Its errors, or else the warnings that an exercise does not allow."""
    errors = tuple(found for found in report.findings if found.severity == "error")
    return errors or tuple(
        found for found in report.findings if found.kind in (*forbidden, "will-not-compile")
    )


def with_zeroed_c(report: Report) -> Report:
    """For a launch that promises to clear C first."""
    return replace(report, findings=tuple(f for f in report.findings if f.kind != "needs-zeroed-c"))
