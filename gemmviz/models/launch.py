"""How a case is laid out on the GPU: its blocks, and their steps along k."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gemmviz.analysis.spread import used_tile
from gemmviz.configs import own_config
from gemmviz.devices import LINE_BYTES, WARP_SIZE, Device, fp32_peak
from gemmviz.main_loops import GEMV
from gemmviz.models.cases import Columns, look_up, with_trait
from gemmviz.models.catalogue import narrow_form


def with_starting_figures(device: Device | None) -> Device:
    """Fills in what is not known with figures that only start the fit off, and are never reported."""
    device = device or Device("unknown", "8.0", 100)
    clock = _known(device.clock, 1.6e9)
    fp32 = _known(device.fp32_flops, fp32_peak(device.cc, device.sms, clock))
    return replace(
        device,
        clock=clock,
        fp32_flops=fp32,
        fp16_flops=_known(device.fp16_flops, 8 * fp32),
        bandwidth=_known(device.bandwidth, fp32 / 20),
        l2_bytes=_known(device.l2_bytes, 16 * 2**20),
    )


def _known(figure: float, otherwise: float) -> float:
    return otherwise if math.isnan(figure) else figure


def peak_of(cases: Columns, gpu: Device) -> np.ndarray:
    """FLOP/s in each case's type. One with no listed peak gets that of the unit which multiplies it."""
    listed = look_up(cases["dtype"], gpu.peak_flops)
    return np.where(np.isnan(listed), np.where(cases["tensor"], gpu.fp16_flops, gpu.fp32_flops), listed)


def is_hidden(cases: Columns) -> np.ndarray:
    """Whether nothing is known of each case's kernel, as with cuBLAS and most imported runs."""
    return ~((cases["tile_m"] > 0) & (cases["tile_n"] > 0))


def on_gpu(cases: Columns, gpu: Device) -> Columns:
    """The cases with their work, their bytes, and the part of the GPU that they run on."""
    m, n, k, batch = cases["m"], cases["n"], cases["k"], cases["batch"]
    operand_bytes, result_bytes = batch * (m + n) * k * cases["item"], batch * m * n * cases["result_item"]
    return cases | {
        "work": batch * m * n * k,  # multiply-adds
        "operand_bytes": operand_bytes,
        "result_bytes": result_bytes,
        "footprint": operand_bytes + result_bytes,
        "sms": _given(cases["sm_partition"], gpu.sms),
        "rate": peak_of(cases, gpu) / (2 * gpu.sms * gpu.clock),  # multiply-adds of an SM in a cycle
    }


def with_tiles(cases: Columns) -> Columns:
    """Cases of known tiles, with their grid. What a row does not say is filled with the usual value."""
    m, n, k, tile_m, tile_n = (cases[name] for name in ("m", "n", "k", "tile_m", "tile_n"))
    traced = "profile" in cases
    teaching = with_trait(cases, lambda family: family.teaching) | traced
    tile_k = _given(cases["tile_k"], np.where(teaching, 1, np.where(cases["tensor"], 64, 8)))
    threads = np.ceil(np.minimum(_given(cases["threads"], np.clip(tile_m * tile_n // 64, 128, 256)), 1024))
    stages, split = _given(cases["stages"], np.where(teaching, 0, 2)), _given(cases["split_k"], 1)
    pad, cluster, wide, swapped = look_up(cases["config"], _named_parameters).T
    cases, narrow = _after_repacking(cases), narrow_form(cases)
    in_cluster = with_trait(cases, lambda family: family.sums_in_cluster)
    named = {"split_k": split, "pad": pad, "cluster": cluster, "wide": wide, "swapped": swapped}
    rows, cols = tile_m, tile_n
    if (by_tma := with_trait(cases, lambda family: family.uses_tma)).any():
        rows, cols = np.where(by_tma, used_tile(cases | named | {"staged": ~in_cluster}), (rows, cols))
    down, across = np.ceil(m / (tile_m * cluster)) * cluster, np.ceil(n / (cols * wide)) * wide
    registers = _given(cases["registers"], np.where(teaching, 32, tile_m * tile_n // threads + 56))
    return cases | {
        "teaching": teaching,
        "gemv": with_trait(cases, lambda family: family.main_loop(False, 0) is GEMV),
        "tile_k": tile_k,
        "split_k": split,
        "stages": stages,
        **named,
        "used_rows": rows,
        "used_columns": cols,
        "cluster_size": np.where(in_cluster, split, cluster * wide),
        "threads": threads,
        "warps": np.ceil(threads / WARP_SIZE),
        "registers": np.minimum(registers, 255),
        "shared_bytes": _given(cases["shared_bytes"], stages * tile_k * (tile_m + tile_n) * cases["item"]),
        "down": down,
        "across": across,
        "blocks": cases["blocks"] if traced else cases["batch"] * down * across * split,
        "steps": k / tile_k / split if traced else np.ceil(np.ceil(k / tile_k) / split),
        "narrow": narrow,
        "sums_apart": (split > 1) & ~in_cluster,
    }


def _after_repacking(cases: Columns) -> Columns:
    """The operands as the main kernel finds them, and the launches and bytes that made them so."""
    changed = {"repackings": np.zeros(len(cases["m"])), "repacked_bytes": np.zeros(len(cases["m"]))}
    repacks = with_trait(cases, lambda family: family.repacks)
    if not repacks.any():
        return cases | changed
    for matrix, side, along_k in (("a", "m", False), ("b", "n", True)):
        fixed = look_up(cases["config"], partial(_needs_along_k, matrix=matrix), bool)
        transposed, alignment = cases[f"{matrix}_transposed"], cases[f"{matrix}_alignment"]
        copied = repacks & ((alignment < 16) | (fixed & (transposed != along_k)))
        changed[f"{matrix}_transposed"] = np.where(fixed, along_k, transposed)
        changed[f"{matrix}_alignment"] = np.where(copied, LINE_BYTES, alignment)
        changed["repackings"] += copied
        changed["repacked_bytes"] += copied * cases["batch"] * cases[side] * cases["k"] * cases["item"]
    return cases | changed


def _needs_along_k(name: str, matrix: str) -> bool:
    config = own_config(name)
    return config is not None and matrix in config.along_k


def _given(values: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    return np.where(values > 0, values, otherwise)


def _named_parameters(name: str) -> tuple[int, int, int, bool]:
    """Those that a row has no column for."""
    config = own_config(name)
    return (config.pad, config.cluster, config.wide, config.swapped) if config else (0, 1, 1, False)
