"""A launch's counts from its machine code: every instruction that a warp issues, and what it waits for."""

from collections import Counter
from functools import cache
from typing import Any

from gemmviz.analysis.occupancy import occupancy
from gemmviz.checker.machine import Visit
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.traffic import traffic
from gemmviz.checker.sass.listing import Instruction
from gemmviz.checker.traffic import requests
from gemmviz.compiling.cubin import Binary
from gemmviz.devices import LINE_BYTES, WARP_SIZE, device

# A word of a warp's local memory fills one line. The counters show that its stores go through to the L2.
_OF_A_SPILLED_WORD = {"LDL": {"global_wavefronts": 1.0, "global_lines": 1}}
_OF_A_SPILLED_WORD["STL"] = {"global_wavefronts": 1.65, "global_lines": 1, "l2_write_bytes": LINE_BYTES}
# Cycles of other work that hide a load, and what it counts for, as a round trip, if nothing does.
_GLOBAL, _SHARED, _OF_A_HIT = (1000, 1), (30, 0.06), 0.15
_LATENCIES = {"LDG": _GLOBAL, "LD": _GLOBAL, "LDGDEPBAR": _GLOBAL, "LDS": _SHARED, "SHFL": _SHARED}


def counts_of(sample: Sample, binary: Binary) -> tuple[Any, dict[str, float]]:
    """Totals of the launch, by site and by the name of a count; and a block's own figures."""
    run, visits = sample.run, Counter[int]()
    steps = [(x, sample.weights[at]) for at, x in enumerate(run.log) if type(x) is Visit]
    for step, weight in steps:
        visits[step.address] += weight * sample.warps(step.mask)
    stated, warps = binary.shared_bytes + (sample.launch.shared_bytes or 0), -(-run.block.size // WARP_SIZE)
    shared_bytes = run.buffers[-2].size_in_bytes if binary.has_dynamic_shared else stated
    room = occupancy(gpu := device("H200"), run.block.size, binary.registers, shared_bytes).blocks_per_sm
    costs = traffic(
        sample, [*requests(run, run.accesses)], max(min(room, -(-sample.busy_blocks // gpu.sms)), 1)
    )
    for site, count in ((at, x) for step, x in visits.items() for at, _ in run.program.operations[step]):
        if "BYPASS" in (each := run.program.instructions[site]).flags:  # such a copy takes one of each
            costs[site, "shared_wavefronts"] = costs[site, "global_wavefronts"] = count
        for name, cost in ({"instructions": 1} | _costs(each, warps)).items():
            costs[site, name] += count * cost
    barriers = sum(count for (_, name), count in costs.items() if name == "barriers") / sample.busy_blocks
    near, far, missed = map(_round_trips(sample, steps, costs).__getitem__, (_SHARED, _GLOBAL, "missed"))
    # Without barriers, a block's warps drift apart, and one that misses fetches for the others.
    l2, l1 = (missed, _OF_A_HIT * (far - missed)) if barriers else (0, far)
    figures = {"l2_round_trips": l2, "l1_round_trips": near + l1, "barriers": barriers}
    figures |= {"steps": barriers / 2 or far, "spill_bytes": binary.spill_bytes}
    return costs, figures | {"registers": binary.registers, "shared_bytes": shared_bytes}


def _costs(each: Instruction, warps: int) -> dict[str, float]:
    """Of one warp's instruction, besides those that follow from its addresses."""
    if each.name == "BAR":  # the counters show a wavefront of each kind for every barrier that a block passes
        return dict.fromkeys(("barriers", "shared_wavefronts", "global_wavefronts"), 1 / warps)
    costs = {name: x * max(each.width // 4, 1) for name, x in _OF_A_SPILLED_WORD.get(each.name, {}).items()}
    costs["multiply_adds"] = WARP_SIZE * (each.name in ("FFMA", "FMUL", "DFMA", "DMUL"))
    costs["float64_instructions"] = each.name in ("DADD", "DMUL", "DFMA", "DSETP") or "F64" in each.flags
    return costs | {"shared_wavefronts": each.name == "SHFL"}


def _round_trips(sample: Sample, steps: list[tuple[Visit, float]], costs: Any) -> Any:
    """By the kind of load, in a usual block. It is waited for at its first use, less the work between."""
    program, clock, trips = sample.run.program, 0.0, Counter[Any]()
    arrivals, groups = dict[str, Any](), list[Any]()  # of registers, and of committed copies
    is_usual = cache(lambda mask: sample.usual in mask.threads.block[mask.lanes])
    for step, weight in (each for each in steps if is_usual(each[0].mask)):
        for site, each in ((at, program.instructions[at]) for at, _ in program.operations[step.address]):
            needed = [arrivals.pop(name) for name in each.registers[1] if name in arrivals]
            needed += groups[: len(groups) - int(each.operands[1], 16)][-1:] if each.name == "DEPBAR" else []
            if needed and (last := max(needed))[0] > clock:
                arrives, kind, load = last
                trips[kind] += (trip := weight * kind[1] * (arrives - clock) / kind[0])
                missed = (costs[load, "l2_read_bytes"] + 1) / (costs[load, "read_bytes"] + 1)
                trips["missed"], clock = trips["missed"] + trip * missed * (kind is _GLOBAL), arrives
            clock += max(sample.run.block.size / 128, 1)  # the block's warps take turns at four schedulers
            if kind := _LATENCIES.get(each.name):
                arrivals |= dict.fromkeys(each.registers[0], (clock + kind[0], kind, site))
                groups += [(clock + kind[0], kind, site)] * (each.name == "LDGDEPBAR")
    return trips
