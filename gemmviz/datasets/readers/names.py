"""The names that other people give to kernels, as gemmviz's."""

import re
from contextlib import suppress

from gemmviz.configs import parse_config
from gemmviz.datasets.readers.numbers import fold
from gemmviz.datasets.schema import UNNAMED_CONFIG, Row, config_fields
from gemmviz.families import FAMILIES


def sides(text: str) -> list[str]:
    """The parts of `128x64x8` or `(128, 64, 8)`."""
    separator = r"\s*[x×*,]\s*" if text.startswith(("(", "[")) else r"\s*[x×*]\s*|, +"
    return re.split(separator, fold(text[:100]).strip("()[] "))


def describe_kernel(name: str, tile: str, tile_tells_apart: bool = False) -> Row:
    """One of our configs where the name, or a square tile alone, is one. Any other name is kept as it is."""
    sizes = [re.sub(r"[.,]0+$", "", side) for side in sides(tile)]
    sizes = sizes if len(sizes) <= 3 and all(side.isdecimal() for side in sizes) else []
    ours = re.sub(r"^tiled[ _]?(?=\d+$)", "tiled-", fold(name[:200]))
    if from_tile := ours in ("", "tiled") and len(set(sizes)) == 1:
        ours = f"tiled-{sizes[0]}"
    with suppress(ValueError):
        config = parse_config(ours)
        whole_name = ours not in FAMILIES or config.name == ours  # a family's does not say which config ran
        if whole_name and (from_tile or not (tile and tile_tells_apart)):
            return config_fields(config) | {"dtype": config.dtype or ""}
    if tile and (tile_tells_apart or not name):
        name = f"{name or 'tile'}-{'x'.join(sizes) or tile}"
    known = zip(
        ("tile_m", "tile_n", "tile_k"),
        map(float, [*sizes, *sizes] if len(sizes) == 1 else sizes),
        strict=False,
    )
    tile_sides = {side: size for side, size in known if size}
    return {"kernel": "other", "config": name or UNNAMED_CONFIG} | tile_sides
