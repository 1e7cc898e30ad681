"""A launch's counts from its machine code: every instruction that a warp issues, and what it waits for."""

from collections import Counter
from typing import Any

from gemmviz.checker.machine import Visit
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.traffic import traffic
from gemmviz.checker.sass.listing import Instruction
from gemmviz.checker.traffic import requests
from gemmviz.devices import LINE_BYTES, WARP_SIZE

_PRODUCTS, _FLOAT64 = ("FFMA", "FMUL", "DFMA", "DMUL"), ("DADD", "DMUL", "DFMA", "DSETP")
# A word of a warp's local memory fills one line. The counters show that its stores go through to the L2.
_OF_A_SPILLED_WORD = {
    "LDL": {"global_wavefronts": 1, "global_lines": 1},
    "STL": {"global_wavefronts": 1.65, "global_lines": 1, "l2_write_bytes": LINE_BYTES},
}


def counts_of(sample: Sample) -> Any:
    """Totals of the launch, by site and by the name of a count."""
    run, visits = sample.run, Counter()  # type: ignore[var-annotated]
    for event, weight in zip(run.log, sample.weights.tolist(), strict=True):
        if type(event) is Visit:
            visits[event.address] += weight * sample.warps(event.mask)
    costs = traffic(sample, [*requests(run, run.accesses)])
    for address, warps in visits.items():
        for site, _ in run.program.operations[address][1:]:
            costs[site, "instructions"] += warps
            if (
                "BYPASS" in run.program.instructions[site].flags
            ):  # such a copy takes one of each, at any width
                costs[site, "shared_wavefronts"] = costs[site, "global_wavefronts"] = warps
            for name, each in _costs(run.program.instructions[site], -(-run.block.size // WARP_SIZE)).items():
                costs[site, name] += warps * each
    return costs


def _costs(each: Instruction, warps: int) -> dict[str, float]:
    """Of one warp's instruction, besides those that follow from its addresses."""
    if each.name == "BAR":  # the counters show a wavefront of each kind for every barrier that a block passes
        return dict.fromkeys(("barriers", "shared_wavefronts", "global_wavefronts"), 1 / warps)
    if each.name in _OF_A_SPILLED_WORD:
        return {name: cost * max(each.width // 4, 1) for name, cost in _OF_A_SPILLED_WORD[each.name].items()}
    return {
        "multiply_adds": WARP_SIZE * (each.name in _PRODUCTS),
        "float64_instructions": each.name in _FLOAT64 or "F64" in each.flags,
        "shared_wavefronts": each.name == "SHFL",
    }
