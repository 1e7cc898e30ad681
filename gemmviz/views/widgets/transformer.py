"""What a Transformer's products cost for each token, on several GPUs."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from gemmviz.devices import Device, find_device
from gemmviz.dtypes import DTYPES, parse_dtype
from gemmviz.models import model_for
from gemmviz.transformer import transformer_products
from gemmviz.transformer.config import ConfigSource
from gemmviz.views.drawing.markup import (
    INK,
    MUTED,
    PREDICTED,
    WIDTH,
    Content,
    caption,
    count,
    heading,
    join,
    line,
    quantity,
    rect,
    svg,
    text,
)
from gemmviz.views.drawing.panel import Panel, menu, slider

GPUS = ("B200", "H200", "H100", "A100 SXM 80GB", "RTX 4090", "L4", "T4")
_UNITS = {"time": "s", "energy": "J"}
_AMOUNTS = [f"{figure}{end}" for figure in _UNITS for end in ("", "_low", "_high")]
_TYPES = (("bfloat16", "bfloat16"), ("float16", "float16"), ("FP8", "float8_e4m3fn"))
_NEVER_FP8 = "attention|.*router|lm_head"
_ROW, _LETTER, _BASIS_WIDTH = 43, 10, 140


def product_costs(products: pd.DataFrame, gpu: str | Device, dtype: object = "bfloat16") -> pd.DataFrame:
    """The products, with the predicted seconds and joules of all `count` launches of each by cuBLAS.

    Operands come from DRAM. In FP8, attention, the routers and the output head stay in bfloat16.
    """
    element = DTYPES[parse_dtype(dtype)]
    wide = element.result if element.bytes < element.result_bytes else element.name
    m, n, k, batch = products[["m", "n", "k", "batch"]].to_numpy().T
    predicted = model_for(gpu).predict(
        m,
        n,
        k,
        config="cublas",
        dtype=np.where(products.name.str.match(_NEVER_FP8), wide, element.name),
        layout=np.where(products.name.str.startswith("attention_values"), "nn", "nt"),
        batch=batch,
        cache="cold",
    )
    # A data sheet's FP8 times include converting A, and those from runs do not. Both are to be compared.
    launches = products["count"] * (1 - predicted.quantising_time / predicted.time).values
    amounts = {name: predicted[name].values * launches for name in _AMOUNTS}
    labels = {name: predicted[name].values for name in ("bound", "basis", "power_tested")}
    return products.assign(**amounts, **labels)


def token_costs(
    config: ConfigSource,
    gpus: Sequence[str | Device] = GPUS,
    dtype: object = "bfloat16",
    tokens: int = 1,
    sequences: int = 1,
    context: int | None = None,
    tensor_parallel: int = 1,
) -> pd.DataFrame:
    """Predicted seconds and joules for each new token, by GPU; NaN where the GPU lacks the type.

    The products' intervals are added, as if they all erred alike. Energy is that of all the GPUs in parallel.
    """
    products = transformer_products(config, tokens, sequences, context, tensor_parallel)
    element, rows = DTYPES[parse_dtype(dtype)], {}
    for device in map(find_device, [gpus] if isinstance(gpus, str | Device) else gpus):
        if device.cc < element.capability:
            rows[device.name] = {"basis": f"lacks {element.name}", "power_tested": False}
            continue
        costs = product_costs(products, device, element.name)
        total = costs[_AMOUNTS].sum(skipna=False) / (tokens * sequences)
        total[total.index.str.startswith("energy")] *= tensor_parallel
        basis = costs.basis.iloc[0] if costs.basis.nunique() == 1 else "partly runs"
        rows[device.name] = {**total, "basis": basis, "power_tested": costs.power_tested.all()}
    return pd.DataFrame(list(rows.values()), list(rows), [*_AMOUNTS, "basis", "power_tested"])


def transformer(models: Mapping[str, ConfigSource], gpus: Sequence[str | Device] = GPUS) -> Panel:
    """Bars of each GPU's time and energy for a token. `models` holds configs under the names to show."""
    if not models or not gpus:
        raise ValueError("There is nothing to compare: give at least one model's config and one GPU.")

    @cache
    def draw(model: str, phase: str, dtype: str, sequences: int, context: int) -> Content:
        tokens = context if phase == "prefill" else 1
        table = token_costs(models[model], gpus, dtype, tokens, sequences, context)
        return join(_draw(table, tokens * sequences, dtype, _weight_bytes(models[model], dtype)))

    return Panel(
        draw,
        model=menu("Model", models, next(iter(models))),
        phase=menu("Phase", ("decode", "prefill"), "decode"),
        dtype=menu("Type", _TYPES, "bfloat16"),
        sequences=slider("Sequences", [2**power for power in range(9)], 1),
        context=slider("Context", [2**power for power in range(7, 16)], 1024),
    )


def _weight_bytes(config: ConfigSource, dtype: str) -> float:
    products = transformer_products(config, sequences=2**20)  # enough to use every expert
    weights = products[~products.name.str.startswith("attention")]
    size = np.where(weights.name.str.match(_NEVER_FP8), DTYPES[dtype].result_bytes, DTYPES[dtype].bytes)
    return float((size * weights.n * weights.k * weights.batch * weights["count"]).sum())


def _draw(table: pd.DataFrame, tokens: int, dtype: str, weight_bytes: float) -> Content:
    type_name = next(label for label, name in _TYPES if name == dtype)
    if table.time.isna().all():
        raise ValueError(f"None of these GPUs has {type_name}: choose another type.")
    left = 16 + _LETTER * max(map(len, table.index))
    room = (WIDTH - left - _BASIS_WIDTH) / len(_UNITS)
    marks: list[Content] = [text(WIDTH - _BASIS_WIDTH, 12, "Rests on", fill=MUTED)]
    for column, figure in enumerate(_UNITS):
        marks.append(_bars(table, figure, left + column * room, room - 20))
    for row, (name, gpu) in enumerate(table.iterrows()):
        y = 37 + _ROW * row
        marks.append(text(left - 12, y + 9, str(name), "end"))
        if np.isnan(gpu.time):
            marks.append(text(left, y + 9, f"has no {type_name}", fill=MUTED))
            continue
        marks.append(text(WIDTH - _BASIS_WIDTH, y, gpu.basis))
        if not gpu.power_tested:
            marks.append(text(WIDTH - _BASIS_WIDTH, y + 19, "power untested", fill=MUTED))
    title = f"{table.time.idxmin()} is fastest: {quantity(table.time.min() * tokens, 's')}"
    title += f" for a pass of {count(tokens, 'token')}"
    return [
        heading(title, "predicted, for cuBLAS"),
        svg(WIDTH, 26 + _ROW * len(table), marks, label=title),
        caption(
            f"Matrix products only. Lines are the 90% intervals, added up. The weights need "
            f"{quantity(weight_bytes, 'B')} and may not fit."
        ),
    ]


def _bars(table: pd.DataFrame, figure: str, x: float, room: float) -> Content:
    scale = room / table[f"{figure}_high"].max()
    marks = [text(x, 12, f"{figure.capitalize()} for each token", fill=MUTED)]
    for row, (value, low, high) in enumerate(table[[figure, f"{figure}_low", f"{figure}_high"]].to_numpy()):
        if np.isnan(value):
            continue
        y, unit = 37 + _ROW * row, _UNITS[figure]
        interval = f"{quantity(low, unit)} to {quantity(high, unit)}"
        weight = "bold" if value == table[figure].min() else None
        marks += [
            text(x, y, quantity(value, unit), font_weight=weight),
            rect(x, y + 11, max(value * scale, 2), 16, PREDICTED, tip=interval, rx=2),
            line(x + low * scale, y + 19, x + high * scale, y + 19, INK, stroke_width=3),
        ]
    return marks
