"""The configs that were measured for `gemm`, and the short lists that it chooses among."""

from dataclasses import replace
from functools import cache

from gemmviz.configs import Config, parse_config
from gemmviz.dtypes import DTYPES
from gemmviz.families import KERNEL_DTYPES

# Each line has configs, and after a colon their usual ways to split k. After "only", they always split it.
_USUAL = {
    "register": "128x128x16-8x16 64x64x16-4x4 32x32x16-4x4",
    "pipelined": """256x128x16-8x16-s3
        128x128x8-8x16-s4 64x64x16-4x8-s3: 2 3 4
        64x128x16-8x8-s3 32x64x16-4x4-s3 16x64x16-4x4-s4: 2 4 8 16
        32x32x16-4x4-s3: 4""",
    "gemv": """1x8x1024 2x8x1024 4x8x1024 8x8x1024: 4
        1x32x512 2x32x512 4x32x512 8x32x512: 2 4
        1x64x256 4x64x256 8x64x256: 8""",
    "mma": """128x128x64-64x64-s3 128x128x32-64x64-s3
        64x64x64-32x32-s3 32x128x64-32x32-s3: 4 8""",
    "wgmma": """128x256x64-s4-c2 128x192x64-s4-c2 128x128x64-s6-c2 64x128x64-s8-c2 64x256x64-s5-c2
        128x256x64-s4 128x224x64-s4 128x208x64-s4 128x192x64-s4 128x176x64-s4 128x160x64-s4 128x144x64-s4
        128x112x64-s6 128x96x64-s6 128x80x64-s6 128x64x64-s8
        192x192x64-s3 192x128x64-s4 192x112x64-s4 192x80x64-s4
        64x256x64-s5 64x192x64-s6 64x128x64-s8 64x96x64-s8 64x64x64-s8 64x128x64-s3 64x64x64-s4
        128x128x64-s6: 2 4 16""",
    "skinny": """8x128x64-s2 8x128x64-s6 16x128x64-s5 32x128x64-s5
        8x64x64-s11 16x64x64-s10 32x64x64-s8 32x64x64-s16 64x64x64-s13: 2 4 6
        48x64x64-s15 64x64x64-s6 80x64x64-s12 96x64x64-s10 112x64x64-s10 128x64x64-s9: 2 3
        32x128x64-s10 64x128x64-s9 96x128x64-s8 128x128x64-s6: 2 4
        144x128x64-s6 160x128x64-s6 176x128x64-s5 208x128x64-s5 224x128x64-s5: 2""",
}
# The number of parts is set at the launch, so these tiles can have whichever fills the SMs.
_SPLITS = {
    "pipelined": (2, 3, 4, 5, 6, 8, 12, 16, 32),
    "skinny": (2, 3, 4, 5, 6, 8),
    "wgmma": (2, 3, 4, 5, 6, 8),
}
_SPLIT_WGMMA_TILES = ((192, 128), (128, 256), (128, 192), (128, 128), (128, 96), (64, 128), (64, 64))
# In 16 bits only. Swapped tiles fit any number of rows, and small ones share their loads or take long steps.
_FINER = {
    "wgmma": """80x128x64-s7 96x128x64-s6 104x128x64-s6 112x128x64-s6 120x128x64-s6 136x128x64-s5
        144x128x64-s5 152x128x64-s5 160x128x64-s5 168x128x64-s5 176x128x64-s5 184x128x64-s4 200x128x64-s4
        208x128x64-s4 216x128x64-s4 232x128x64-s4
        72x192x64-s5 80x192x64-s5 96x192x64-s4 112x192x64-s4 136x192x64-s4 144x192x64-s4 160x192x64-s4
        80x64x128-s5 88x64x64-s10 96x64x128-s5 104x64x64-s9 120x64x64-s8
        64x64x128-s6 64x64x128-s6-c2 64x64x128-s6-c4 64x64x128-s6-w4 64x64x128-s6-c2-w2
        64x96x128-s4 64x128x128-s4 64x128x64-s8-c2-w2 64x128x64-s8-c4 128x64x128-s4 128x64x64-s8-w4
        64x80x64-s8 64x112x64-s8 64x160x64-s6 64x224x64-s5 64x240x64-s5 192x96x64-s4
        64x128x128-s4-c2 64x192x64-s6-c2 80x128x64-s7-c2 96x128x64-s6-c2 112x128x64-s6-c2 160x128x64-s5-c2
        128x64x64-s8-c2 128x64x64-s8-c2-w2 128x96x64-s6-w2 128x128x64-s6-w2 128x128x64-s6-c2-w2
        128x160x64-s4-w2 128x192x64-s4-w2 128x256x64-s4-w2 192x64x64-s5-w2 192x128x64-s4-w2""",
    "skinny": """32x64x128-s8 48x64x128-s7 64x64x128-s6 80x64x128-s6 96x64x128-s5: 2 3 4
        160x64x64-s8 192x64x64-s7 48x128x64-s10 80x128x64-s8 112x128x64-s7 192x128x64-s5 256x128x64-s4: 2""",
}
# Also in 16 bits, for the few products on which all others trail cuBLAS. Only h200-choice has their runs.
_RARE = {
    "wgmma": """192x128x64-s4 128x96x64-s6: 7
        128x128x64-s6-c2 128x128x64-s6-w2 128x128x64-s6-c2-w2: 3 4 5 6 8
        64x80x128-s4 64x112x128-s4 96x64x128-s5-c2-w2 64x144x64-s6 64x176x64-s6
        128x80x64-s6-w4 128x144x64-s4-w2 128x176x64-s4-w2 88x128x64-s7 104x192x64-s4 152x192x64-s4""",
    "skinny": """160x64x64-s8 192x64x64-s7: 3 4
        80x128x64-s8 112x128x64-s7 192x128x64-s5 256x128x64-s4: 3 4 5""",
}
# A T4 holds only four warps of the usual large tile.
_FOR_OLDER_GPUS = (parse_config("register-128x128x8-8x8"),)


def _listed(families: dict[str, str], dtype: str) -> tuple[Config, ...]:
    configs = []
    for family, lines in families.items():
        for names, _, splits in (line.partition(":") for line in lines.splitlines()):
            for config in (parse_config(f"{family}-{name}").in_dtype(dtype) for name in names.split()):
                counts = splits.split()[1:] if "only" in splits else ["1", *splits.split()]
                configs += [replace(config, split_k=int(parts)) for parts in counts]
    return tuple(config for config in configs if config.dtype == dtype)


@cache
def usual_candidates(dtype: str) -> tuple[Config, ...]:
    return _listed(_USUAL, dtype)


@cache
def with_all_splits(dtype: str) -> tuple[Config, ...]:
    usual = usual_candidates(dtype)
    splits = [
        replace(config, split_k=parts)
        for config in usual
        if config.cluster == 1
        and (not config.family.stores_by_tma or (config.tile_m, config.tile_n) in _SPLIT_WGMMA_TILES)
        for parts in _SPLITS.get(config.kernel, ())
    ]
    return tuple(dict.fromkeys([*usual, *splits]))


@cache
def finer_candidates(dtype: str) -> tuple[Config, ...]:
    return _listed(_FINER, dtype) if DTYPES[dtype].bytes == 2 else ()


@cache
def tried_configs(dtype: str) -> tuple[Config, ...]:
    older = [config for config in _FOR_OLDER_GPUS if config.dtype == dtype]
    rare = _listed(_RARE, dtype) if DTYPES[dtype].bytes == 2 else ()
    return tuple(dict.fromkeys([*with_all_splits(dtype), *finer_candidates(dtype), *rare, *older]))


# What `gemm` chooses among. The kernels were picked one by one from those above, each time the one that most
# lowered the times of the products in `h200-gemm` and `h200-choice`. Those of rung 8 are the ones that won in
# `h200-bf16x6`. Another number of parts needs no new kernel.
_ON_ANY_GPU = {
    "gemv": """1x8x1024 4x8x1024: 4
        1x32x512 2x32x512 4x32x512 8x32x512: 2 4
        1x64x256 4x64x256: 8""",
    "pipelined": """128x128x8-8x16-s4 64x128x16-8x8-s3 32x64x16-4x4-s3: 2 3 4 5 6 8 16
        16x64x16-4x4-s4 32x32x16-4x4-s3: 2 4 8 16 32""",
}
_ON_OTHER_GPUS = {
    "register": "128x128x16-8x16 128x128x8-8x8 64x64x16-4x4 32x32x16-4x4",
    "pipelined": "256x128x16-8x16-s3 64x64x16-4x8-s3: 2 3 4",
    "gemv": """8x8x1024: 4
        8x64x256: 8""",
    "mma": _USUAL["mma"],
}
_ON_HOPPER = {
    4: {
        "bf16x6": """128x128x32-s4 64x64x32-s4
            128x112x32-s4 128x96x32-s5 128x80x32-s5 128x64x32-s6 128x48x32-s6: 2 3 4 6 8
            64x64x32-s8 64x32x32-s8: 2 3 4 6 8 12 16""",
    },
    2: {
        "skinny": """8x64x64-s11 8x128x64-s2 32x64x128-s8 48x64x128-s7 80x64x128-s6 112x64x64-s10
            64x128x64-s9 80x128x64-s8 144x128x64-s6 160x128x64-s6 224x128x64-s5
            80x64x64-s12: 2 3 4 5 6 8
            16x64x64-s10 32x64x64-s8 128x64x64-s9 176x128x64-s5: only 2 3 4 5 6 8""",
        "wgmma": """64x64x64-s4 64x64x128-s6 64x128x64-s8-c4 64x144x64-s6 64x192x64-s6 64x256x64-s5
            88x128x64-s7 112x128x64-s6 176x128x64-s5 208x128x64-s4 152x192x64-s4 160x192x64-s4
            128x128x64-s6 128x160x64-s4 128x192x64-s4 128x224x64-s4 128x256x64-s4 128x256x64-s4-c2
            192x128x64-s4 192x192x64-s3
            64x128x64-s8: 2 3 4 5 6 8 16
            128x128x64-s6-c2: only 3 4 5 6 8""",
    },
    1: {
        "skinny": """8x64x64-s11 16x64x64-s10 48x64x64-s15 64x128x64-s9
            32x64x64-s8: 2 3 4 6 8
            64x64x64-s6 112x64x64-s10 128x128x64-s6 160x128x64-s6: only 2 3 4 6""",
        "wgmma": """64x64x64-s4 64x128x64-s8-c2 128x64x64-s8 128x80x64-s6 128x96x64-s6 128x128x64-s6
            128x144x64-s4 128x160x64-s4 128x176x64-s4 128x192x64-s4 128x192x64-s4-c2 128x224x64-s4
            128x256x64-s4 128x256x64-s4-c2 192x128x64-s4""",
    },
}


def short_lists() -> dict[str, dict[str, list[str]]]:
    """The names, for Hopper and for other GPUs, by type."""

    def names(dtype: str, own: dict[str, str]) -> list[str]:
        return [config.name for families in (own, _ON_ANY_GPU) for config in _listed(families, dtype)]

    return {
        "Hopper": {dtype: names(dtype, _ON_HOPPER[DTYPES[dtype].bytes]) for dtype in KERNEL_DTYPES},
        "others": {dtype: names(dtype, _ON_OTHER_GPUS) for dtype in KERNEL_DTYPES},
    }
