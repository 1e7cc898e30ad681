"""Controlled experiments: each changes one thing, for the lessons and to test the explanations."""

from collections.abc import Iterator
from itertools import product

from gemmviz.configs import parse_config
from gemmviz.gpu.bench import LADDERS
from gemmviz.gpu.case import Case
from gemmviz.problem import INPUTS, LAYOUTS
from gemmviz.sweeps.plans import case
from gemmviz.sweeps.shapes import cubes

# From no change in occupancy down to one block an SM, on a GPU with 228 KiB of shared memory an SM.
UNUSED_BYTES = (0, 4000, 12000, 24000, 34000, 42000, 52000, 72000, 100000, 200000)
OBLONGS = [(4096, 1024, 256), (384, 3072, 1536), (3000, 700, 1100), (2560, 2560, 640)]


def tile() -> Iterator[Case]:
    for side in range(1, 33):
        oblongs = OBLONGS if side > 2 else []
        for shape in cubes(128, 256, 512, 1024, 2048) + oblongs:
            yield case("tile", shape, f"tiled-{side}", power=shape in cubes(512, 1024, 2048))
    for side in (4, 8, 12, 16, 20, 24, 28, 32):
        yield case("tile", (4096,) * 3, f"tiled-{side}", power=True)
    for side in (1, 8, 16, 32):
        yield case("tile", (8192,) * 3, f"tiled-{side}")


def unused() -> Iterator[Case]:
    shapes = cubes(512, 1024, 1536, 2048) + OBLONGS
    for shape, side, size in product(shapes, (8, 12, 16, 24, 32), UNUSED_BYTES):
        power = side in (8, 16, 32) and shape in (*cubes(1024, 2048), OBLONGS[0])
        yield case("unused", shape, f"tiled-{side}-unused{size}", power)


def padding() -> Iterator[Case]:
    for shape, side, pad, layout in product(cubes(512, 1024, 2048), (8, 16, 32), (0, 1, 4), LAYOUTS):
        yield case("padding", shape, f"tiled-{side}-pad{pad}", side == 32 and shape[0] == 2048, layout=layout)


def waves() -> Iterator[Case]:
    """12 rows of tiles, so a wave on 132 SMs ends with a whole column. Past an edge, +8 stays aligned."""
    for edge, past in product(range(128, 6145, 128), (0, 1, 8)):
        for name in ("pipelined", "cutlass", "cublas"):
            yield case("waves", (1536, edge + past, 1024), name)
    for edge, past in product(range(32, 1537, 32), (0, 1)):
        yield case("waves", (384, edge + past, 1024), "tiled-32")


def inputs() -> Iterator[Case]:
    kernels = [("float32", name) for name in ("tiled-16", "tiled-32", "register", "pipelined", "cublas")]
    for (dtype, name), values in product([*kernels, ("float16", "wgmma"), ("float16", "cublas")], INPUTS):
        for shape in cubes(1024, 4096):
            yield case("inputs", shape, name, True, dtype=dtype, inputs=values)


def ladder() -> Iterator[Case]:
    for dtype, names in LADDERS.items():
        for name, side in product((*names, "cublas"), (512, 1024, 2048, 4096, 8192)):
            config = parse_config(name)
            too_slow = side == 8192 and config.family.teaching and not config.stages
            if not (too_slow or config.family.splits_floats):  # which has a study of its own
                yield case("ladder", (side,) * 3, name, side < 8192, dtype=dtype)
