"""A launch's counts from its Numba source, for where there is no compiler."""

from typing import Any

from gemmviz.checker.machine.operations import INSTRUCTIONS, Operation
from gemmviz.checker.profiling.compiler import Compiled
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.traffic import traffic
from gemmviz.devices import LINE_BYTES, WARP_SIZE

_PLAIN_REGISTERS = 32  # which the compiler keeps to if it can, for full occupancy
_REGISTERS_A_SUM = 1.1
_MOST_REGISTERS, _REGISTERS_AN_SM, _REGISTER_UNIT = 255, 65536, 8
# A sum that has no register is loaded and stored for each of its products, and stores go through to the L2.
_OF_A_SPILL = {"instructions": 2, "global_wavefronts": 2, "global_lines": 2, "l2_write_bytes": LINE_BYTES}


def estimate_of(sample: Sample) -> tuple[Any, dict[str, float]]:
    """Totals of the launch, by site and by the name of a count or an operation; and a block's own figures."""
    launch, compiled = sample.launch, Compiled(sample)
    warps = -(-launch.block.size // WARP_SIZE)
    registers, spilled = _registers(sample, compiled, warps)
    costs = traffic(sample, compiled.requests)
    for (site, kind), count in compiled.operations.items():
        costs[site, kind] += count
        costs[site, "instructions"] += count * INSTRUCTIONS[kind]
        costs[site, "multiply_adds"] += count * WARP_SIZE * (kind == Operation.MULTIPLY_ADD)
        costs[site, "float64_instructions"] += count * (kind == Operation.FLOAT64)
        # The counters show a wavefront of each kind for every barrier that a block passes.
        barriers = count / warps * (kind == Operation.BARRIER)
        costs[site, "shared_wavefronts"] += barriers + count * (kind == Operation.SHUFFLE)
        costs[site, "global_wavefronts"] += barriers
        for name, each in _OF_A_SPILL.items() if kind == Operation.MULTIPLY_ADD else ():
            costs[site, name] += count * spilled * each
    shared = [buffer for buffer in sample.run.buffers if buffer.space == "shared"]
    sizes = {buffer.address: buffer.size_in_bytes for buffer in shared}
    unused = 0 if any(buffer.is_dynamic for buffer in shared) else launch.shared_bytes or 0
    figures = {name: count / sample.busy_blocks for name, count in compiled.waits.items()}
    figures["steps"] = figures.get("l2_round_trips") or figures.get("l1_round_trips", 0)
    return costs, figures | {"registers": registers, "shared_bytes": sum(sizes.values()) + unused}


def _registers(sample: Sample, compiled: Compiled, warps: int) -> tuple[int, float]:
    """An estimate from the sums that a thread holds, and the share of those that find no room."""
    last = [each for each in sample.writes if not any(each.site in loop.sites for loop in compiled.rolled)]
    local = [each.size_in_bytes // 4 for each in sample.run.buffers if each.space == "local"]
    held = max([sum(sample.usual in each.pattern.mask.threads.blocks for each in last), *local])
    wanted = _PLAIN_REGISTERS + (round(_REGISTERS_A_SUM * held) if held > 2 else 0)
    in_turns = -(-warps // 4) * 4  # they are shared out over four schedulers
    fits = min(_REGISTERS_AN_SM // (in_turns * WARP_SIZE) // _REGISTER_UNIT * _REGISTER_UNIT, _MOST_REGISTERS)
    return min(wanted, fits), min(max(wanted - fits, 0) / max(held, 1), 1)
