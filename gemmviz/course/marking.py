"""Marks one submitted file. This runs in a process of its own, which `folder.py` starts and may kill."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FunctionType

from numba import cuda

from gemmviz.checker import check
from gemmviz.checker.launch import parameter_roles
from gemmviz.checker.rebind import python_function
from gemmviz.course.definitions import Definitions
from gemmviz.course.grading import EXERCISES, grade_as
from gemmviz.course.rows import Launch, Row
from gemmviz.course.verdict import Verdict, describe_launch

MOST_BYTES = 4 * 2**30
RAGGED_SHAPE = (33, 17, 40)
_USUAL_SIDE = 16


def mark(path: Path, names: list[str], launch: Launch) -> Iterator[Row]:
    """A row for each function, and before it a row with no status, which says that it has been started."""
    try:
        definitions = Definitions(path)
    except (ValueError, OSError) as error:
        yield {"status": "error", "kind": "unreadable", "message": str(error)}
        return
    exercises = [name for name in EXERCISES if name in definitions.names or definitions.syntax_error(name)]
    names = names or exercises or definitions.kernels
    if not names and definitions.broken:
        yield _syntax_row(definitions.broken[0][1])
    elif not names:
        message = (
            "It defines no exercise and no @cuda.jit kernel. If a function makes the kernel, use --kernel."
        )
        yield {"status": "missing", "message": message}
    yield from (Row(function=name) for name in names)
    for name in names:
        yield Row(function=name) | _mark_function(definitions, name, launch, path.suffix.lower() == ".py")


def _syntax_row(error: SyntaxError) -> Row:
    return {
        "status": "error",
        "kind": "syntax",
        "line": error.lineno,
        "message": f"SyntaxError: {error.msg}.",
    }


def _mark_function(definitions: Definitions, name: str, launch: Launch, script: bool) -> Row:
    if name not in definitions.names:
        error = definitions.syntax_error(name) or (
            definitions.broken[0][1] if script and definitions.broken else None
        )
        return (
            _syntax_row(error) if error else {"status": "missing", "message": f"It does not define {name}."}
        )
    value, failure = definitions.build(name)
    function = python_function(value)
    if function is None:
        line, message = failure or (None, f"{name} is not a function.")
        return {"status": "error", "kind": "not-defined", "line": line, "message": message}
    try:
        verdict = grade_as(name, function) if name in EXERCISES else _check_kernel(function, **launch)
    except ValueError as refusal:
        return {"status": "error", "kind": "cannot-check", "message": str(refusal)}
    row: Row = {"status": "passed", "launch": verdict.launch}
    if verdict.faults:
        first = verdict.faults[0]
        row |= {"kind": first.kind, "line": first.line, "source": first.source, "message": first.message}
        row["status"] = "error" if first.kind in ("unsupported", "cannot-check") else "failed"
        if failure and first.kind == "crash":
            row["message"] += f" Earlier, line {failure[0]} stopped with {failure[1]}"
    if verdict.report is not None:
        warnings = {found.kind for found in verdict.report.findings if found.severity == "warning"}
        counts = verdict.report.counts
        row["warnings"] = " ".join(sorted(warnings))
        if verdict.ok:
            row |= {"global_reads": counts.global_reads, "shared_reads": counts.shared_reads}
    if speed := verdict.speed:
        times = (float(f"{seconds:.4g}") for seconds in (speed.time, speed.time_low, speed.time_high))
        row["predicted_time"], row["predicted_time_low"], row["predicted_time_high"] = times
    return row


def _check_kernel(
    kernel: FunctionType, shape: Sequence[int] | None, grid: Sequence[int] | None, block: Sequence[int] | None
) -> Verdict:
    """What the lecturer left out is guessed. A kernel that is right with x along either side of C passes."""
    square = "size" in parameter_roles(kernel)
    m, n, _ = shape = tuple(shape or (RAGGED_SHAPE[:1] * 3 if square else RAGGED_SHAPE))
    block = tuple(block or (_tile_side(kernel),) * 2)
    x, y = (*block, 1)[:2]
    grids = [tuple(grid)] if grid else [(-(-n // x), -(-m // y)), (-(-m // x), -(-n // y))]
    verdicts = []
    for sides in dict.fromkeys(grids):
        report = check(kernel, shape, sides, block)
        errors = tuple(found for found in report.findings if found.severity == "error")
        verdicts.append(Verdict(errors, report, describe_launch(shape, sides, block)))
        if not errors:
            break
    # The wrong way round leaves part of C unwritten, which says nothing about the kernel.
    return min(verdicts, key=lambda v: (not v.ok, any(f.kind == "unwritten-result" for f in v.faults)))


def _tile_side(kernel: FunctionType) -> int:
    """The shorter side of its first 2-D shared array, since the longer may be padded."""
    shapes = check(kernel, (1, 1, 1), 1, 1).shapes[3:]
    return next((min(shape) for shape in shapes if len(shape) == 2), _USUAL_SIDE)


def _without_signature(
    jit: Callable[..., object], first: object = None, *_: object, **options: object
) -> object:
    """With a signature, Numba compiles at once, which needs a GPU. The checker needs only the function."""
    return jit(first) if isinstance(first, FunctionType) else jit


def main() -> None:
    job = json.loads(sys.argv[1])
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    cuda.jit = partial(_without_signature, cuda.jit)
    path = Path(job["path"])
    sys.path.append(str(path.parent))  # for a student's own modules, which must not hide ours
    with open(job["results"], "w", encoding="utf-8") as results:
        for row in mark(path, job["names"], job["launch"]):
            print(json.dumps(row), file=results, flush=True)


if __name__ == "__main__":
    main()
