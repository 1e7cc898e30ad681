"""The analytic time of a launch.

An SM runs its blocks in waves. A wave takes as long as the slowest of: one warp's own chain of waits and
instructions, and the work that all resident warps give to the arithmetic units, to shared memory and to the
load path. The whole GPU meanwhile draws on L2 and device memory. "Slowest" is a smooth maximum, since the
resources overlap only in part.

Costs are stated for each multiply-add, so that an explanation can exchange one of them between two cases.
The constants are round figures in cycles, which fitted coefficients then scale.
"""

from typing import Any

import numpy as np

from gemmviz.devices import Device
from gemmviz.models.cases import Columns, look_up
from gemmviz.models.coefficients import Terms
from gemmviz.models.launch import tiled_bank_cycles
from gemmviz.models.library import library_terms

BOUNDS = np.array(["compute", "shared memory", "memory", "launch"], object)
SCHEDULERS = 4
GUESSED_TILE_WEIGHT = 0.02  # a library is timed by its own terms; those of its guessed tile barely count
# Terms that follow from the hardware's rates. The fit may barely move them, so that the bound stays true.
FIRM_TERMS = ("multiply-adds", "shared loads")


def geometry(launch: Columns, gpu: Device) -> Columns:
    work = launch["m"] * launch["n"] * launch["k"]
    block_work = launch["tile_m"] * launch["tile_n"] * launch["steps"] * launch["tile_k"]
    return {
        "work": work,
        "busiest_share": launch["sm_blocks"] * block_work / work,  # 1/SMs, but for overhang and a last wave
        "sm_warps": launch["sm_blocks"] * launch["warps"],
        "resident_warps": launch["resident_blocks"] * launch["warps"],
        "busy_sms": np.minimum(launch["blocks"] / gpu.sms, 1),
    }


def time_terms(launch: Columns, gpu: Device) -> Terms:
    c = launch
    m, n, k, item, warps, steps = c["m"], c["n"], c["k"], c["item"], c["warps"], c["steps"]
    tile_m, tile_n, tile_k, library = c["tile_m"], c["tile_n"], c["tile_k"], c["library"]
    area, depth, work = tile_m * tile_n, steps * tile_k, m * n * k
    staged, blocked = c["stages"] > 0, ~c["teaching"]
    rows, cols = m / c["down"], n / c["across"]  # of an average tile, inside C

    a_lines, b_lines = depth * tile_m * item / 128 * staged, depth * tile_n * item / 128 * staged
    lines = a_lines + b_lines
    a_narrow, b_narrow, c_narrow = (c[f"{matrix}_alignment"] < 16 for matrix in "abc")
    narrow = a_narrow | b_narrow
    a_across_k, b_across_k = ~c["a_transposed"], c["b_transposed"]
    a_segments, a_sectors = _touched(c, rows, a_across_k, c["a_alignment"])
    b_segments, b_sectors = _touched(c, cols, b_across_k, c["b_alignment"])
    c_lines = rows * cols * np.where(c["split_k"] > 1, 4, item) / 128
    split = (c["split_k"] > 1) & ~library
    reads_c = c["reads_c"] & ~split

    operand_bytes, c_bytes = (m + n) * k * item, m * n * item
    miss = _beyond(operand_bytes + c_bytes, 0.6 * gpu.l2_bytes)
    arithmetic = np.maximum(area, 32 * warps * c["teaching"]) * depth / c["rate"]
    arithmetic = arithmetic * np.where(staged, 1, rows * cols / area)
    shared_loads, shared_stores, conflicts = shared_cycles(c)
    direct, strided, clashing = _direct_loads(c, rows, cols)
    one_warp = arithmetic * SCHEDULERS / np.maximum(warps, SCHEDULERS * c["tensor"])
    ahead = np.maximum(c["stages"] - 1, 1)

    of_a_block = {
        "compute": {
            "multiply-adds": arithmetic,
            "steps": 4 * warps * steps * staged,
            "operand loads": 0.25 * shared_loads,
            "copies": 0.5 * lines,
            "narrow copies": 1.0 * lines * narrow * blocked,
            "transposed copies of A": 0.5 * a_lines * a_across_k,
            "transposed copies of B": 0.5 * b_lines * b_across_k,
            "blocks": 30 * warps + area / 64,
            "spills": 0.05 * np.nan_to_num(c["spill_bytes"]) * warps * steps,
        },
        "shared": {"shared loads": shared_loads, "stores": shared_stores, "conflicts": conflicts},
        "loads": {
            "segments": 1.0 * (a_segments + b_segments),
            "sectors": 0.5 * (a_sectors + b_sectors),
            "direct": direct,
            "strided": strided,
            "clashing": clashing,
            "results": 3 * c_lines,
            "narrow results": 3 * c_lines * c_narrow,
        },
    }
    of_a_warp = {
        "chain": {
            "issue": one_warp,
            "operands": 4 * shared_loads / warps,
            "barriers": 40 * steps * staged,
            "copying": 4 * lines / warps,
            "narrow copying": 10 * lines / warps * narrow * blocked,
        },
        "wait": {
            "fetches": np.where(staged, np.where(blocked, 100, 400) / ahead, 30) * steps,
            "misses": np.where(staged, 200 / ahead, 30) * steps * miss,
            "narrow fetches": 50 * steps * narrow * staged,
            "straddling fetches": 20 * steps * (np.minimum(c["a_alignment"], c["b_alignment"]) < 128),
            "queueing": 0.5 * (a_segments + b_segments + direct + strided + clashing),
        },
        "ends": {
            "start": 500 + 0 * m,
            "filling": 2 * lines / steps * c["stages"],
            "writing": 3 * c_lines,
            "whole tile": area / 32,
            "narrow writing": 3 * c_lines * c_narrow,
            "reading C": 3 * c_lines * reads_c,
            "waiting for C": 50 * area / (32 * warps) * reads_c,
        },
    }
    sm_cycles, byte_time = gpu.sms * gpu.clock, 1 / gpu.bandwidth
    of_the_gpu = {
        "memory": {
            "L2": ~library * (a_sectors + b_sectors) * c["blocks"] / c["cluster"] / sm_cycles,
            "operands": operand_bytes * miss * byte_time,
            "results": c_bytes * (1 + reads_c) * miss * byte_time,
            "rereads": ~library * _reread_bytes(c, gpu) * byte_time,
        },
        "serial": {
            "partial sums": 4 * m * n * c["split_k"] * split * byte_time,
            "unhidden A": m * k * item * byte_time * np.where(library, 0.4, 0.03),
            "unhidden B": n * k * item * byte_time * np.where(library, 0.4, 0.03),
            "unhidden results": c_bytes * byte_time * np.where(library, 0.5, 0.05),
        },
        "even": library_terms(c, gpu),
    }
    block_work = area * depth
    cycle = np.where(library, GUESSED_TILE_WEIGHT, 1) / (block_work * gpu.clock)
    terms = _scaled(of_a_block, cycle) | _scaled(of_a_warp, warps * cycle) | _scaled(of_the_gpu, 1 / work)
    layout = 2 * c["a_transposed"] + c["b_transposed"]
    return terms | {
        "launch": {"launch": 1.5e-6, "summing launch": 1.5e-6 * split},
        "pace": {
            f"form {form}": layout + 4 * (narrow & blocked & (c["tensor"] | ~library)) == form
            for form in range(8)
        },
        "slowdown": {"slowdown": np.where(library, 0.1, 0.02)},
        "onset": {"onset": 5e-4},
        "overlap": {"overlap": 2.0},
        "memory_overlap": {"memory overlap": 2.0},
    }


def _scaled(terms: Terms, factor: Any) -> Terms:
    return {name: {term: cost * factor for term, cost in parts.items()} for name, parts in terms.items()}


def _beyond(size: Any, capacity: float) -> Any:
    """Rises smoothly from 0 to 1 as the data outgrows a cache."""
    return 1 / (1 + (capacity / size) ** 4)


def _touched(c: Columns, side: Any, across_k: Any, alignment: Any) -> tuple[Any, Any]:
    """The 128-byte lines and the 32-byte sectors that a block touches to copy its tiles of one operand."""
    pieces = np.where(across_k, side, c["tile_k"]) * c["steps"] * (c["stages"] > 0)
    length = np.where(across_k, c["tile_k"], side) * c["item"]
    step = np.minimum(alignment, length)
    return tuple(pieces * (1 + (length - np.minimum(step, unit)) / unit) for unit in (128, 32))


def shared_cycles(c: Columns) -> tuple[Any, Any, Any]:
    """A block's cycles in shared memory: loads, stores, and what bank conflicts add to the stores."""
    depth, edges = c["steps"] * c["tile_k"], c["tile_m"] + c["tile_n"]
    side = np.sqrt(c["tile_m"] * c["tile_n"] / c["warps"])
    warp_edges = np.where(c["warp_m"] + c["warp_n"] > 0, c["warp_m"] + c["warp_n"], 2 * side)
    # Four warps of wgmma read B as one. In FP32, a 16-byte load that many lanes share still takes 2 cycles.
    by_tensor_core = np.where(c["kernel"] == "wgmma", 16 + c["tile_n"] / 4, warp_edges) * c["item"] / 128
    loads = depth * c["warps"] * np.where(c["tensor"], by_tensor_core, warp_edges / 12)
    stores, conflicts = depth * edges * c["item"] / 128, np.zeros_like(depth)
    tiled = c["teaching"] & (c["stages"] > 0) & (c["tile_k"] <= 32)
    if tiled.any():
        keys = (c["pad"] * 64 + c["tile_k"])[tiled].astype(int)
        step, by_rows, by_columns = look_up(keys, lambda key: tiled_bank_cycles(key % 64, key // 64)).T
        transposed = (1 * c["a_transposed"] + c["b_transposed"])[tiled]
        loads[tiled], stores[tiled] = step * c["steps"][tiled], 2 * by_rows * c["steps"][tiled]
        conflicts[tiled] = transposed * np.maximum(by_columns - by_rows, 0) * c["steps"][tiled]
    used = c["stages"] > 0
    return loads * used, stores * used, conflicts * used


def _direct_loads(c: Columns, rows: Any, cols: Any) -> tuple[Any, Any, Any]:
    """L1 cycles of a block with no shared memory: its loads, and what lanes far apart add to them."""
    naive = c["kernel"] == "naive"
    loads = (c["stages"] == 0) * np.where(naive, cols, rows) * c["steps"]
    lanes = np.where(naive, rows, cols) * np.where(naive, ~c["a_transposed"], c["b_transposed"])
    same_bank = np.minimum(np.where(naive, c["a_alignment"], c["b_alignment"]), 128) / 128
    return 2 * loads, loads * lanes / 4, loads * lanes * same_bank * 0.75


def _reread_bytes(c: Columns, gpu: Device) -> Any:
    """What device memory sends again, because a wave's rows of A and columns of B push others out of L2."""
    wave = np.minimum(gpu.sms * 2, c["blocks"])
    down = np.minimum(c["down"], np.maximum(wave / c["across"], np.where(c["teaching"], 1, 8)))
    across = np.minimum(c["across"], wave / down)
    wave_bytes = (down * c["tile_m"] + across * c["tile_n"]) * c["k"] * c["item"]
    sweep_bytes = (down * c["tile_m"] + c["n"]) * c["k"] * c["item"]
    sweeps = c["down"] / down - 1
    b_again = sweeps * c["n"] * c["k"] * c["item"] * _beyond(sweep_bytes, 0.6 * gpu.l2_bytes)
    a_again = (
        (c["across"] / across - 1) * c["m"] * c["k"] * c["item"] * _beyond(wave_bytes, 0.6 * gpu.l2_bytes)
    )
    return a_again + b_again


def waves_of(x: Columns) -> tuple[Any, Any]:
    """The busiest SM's full waves, and the warps of its last one."""
    full = np.ceil(x["sm_warps"] / x["resident_warps"]) - 1
    return full, np.clip(x["sm_warps"] - full * x["resident_warps"], 1, x["resident_warps"])


def _smooth_maximum(parts: list[Any], sharpness: Any) -> Any:
    largest = np.maximum.reduce(parts)
    return largest * sum((part / largest) ** sharpness for part in parts) ** (1 / sharpness)


def log_time(x: Columns) -> Any:
    full, last = waves_of(x)
    own = x["chain"] + x["wait"]
    throughput = _smooth_maximum([x["compute"], x["shared"], x["loads"]], 1 + x["overlap"])

    def wave(warps: Any) -> Any:
        return _smooth_maximum([own, warps * throughput], 1 + x["overlap"]) + x["ends"]

    warp_work = x["work"] * x["busiest_share"] / x["sm_warps"]
    on_sm = warp_work * (full * wave(x["resident_warps"]) + wave(last)) + x["work"] * x["even"]
    running = _smooth_maximum([on_sm * x["pace"], x["work"] * x["memory"]], 1 + x["memory_overlap"])
    running = running + x["work"] * x["serial"]
    # A long kernel reaches the power limit, and its clock drops.
    return np.log(x["launch"] + running * (1 + x["slowdown"] * running / (running + x["onset"])))


def bound(x: Columns) -> Any:
    """The resource that is busy longest. Waiting for loads is memory, and a block's start is launch."""
    sm_work = x["work"] * x["busiest_share"]
    wave_work = (waves_of(x)[0] + 1) * sm_work / x["sm_warps"]
    busy = [
        np.maximum(sm_work * x["compute"], wave_work * x["chain"]) + x["work"] * x["even"],
        sm_work * x["shared"],
        np.maximum.reduce(
            [sm_work * x["loads"], wave_work * x["wait"], x["work"] * (x["memory"] + x["serial"])]
        ),
        x["launch"] + wave_work * x["ends"] / (waves_of(x)[0] + 1),
    ]
    return BOUNDS[np.argmax(busy, axis=0)]
