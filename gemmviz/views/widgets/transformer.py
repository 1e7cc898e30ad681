"""What a Transformer's token costs, on several GPUs."""

from collections.abc import Mapping, Sequence
from functools import cache

import pandas as pd

from gemmviz.devices import Device
from gemmviz.models.tokens import GPUS, token_costs
from gemmviz.models.tokens import product_costs as product_costs
from gemmviz.transformer.config import ConfigSource
from gemmviz.views.drawing.bars import Bars, bar_table
from gemmviz.views.drawing.colours import PREDICTED
from gemmviz.views.drawing.markup import Content, join
from gemmviz.views.drawing.page import caption, heading
from gemmviz.views.drawing.panel import Panel, menu, slider
from gemmviz.views.words import count, quantity

_FIGURES = ("time", "energy")
_TYPES = (("bfloat16", "bfloat16"), ("float16", "float16"), ("FP8", "float8_e4m3fn"))


def transformer(models: Mapping[str, ConfigSource], gpus: Sequence[str | Device] = GPUS) -> Panel:
    """Draws bars of each GPU's predicted time and energy for a token.

    Parameters
    ----------
    models
        Hugging Face style configs, under the names to show.
    gpus
        Listed GPUs' names, or `Device`s.

    Examples
    --------
    >>> from gemmviz.views.widgets.transformer import transformer
    >>> gpt2 = dict(model_type="gpt2", n_layer=12, n_embd=768, n_head=12, vocab_size=50257)
    >>> "RTX 4090 is fastest" in transformer({"GPT-2": gpt2}, ["L4", "RTX 4090"]).text
    True
    """
    if not models or not gpus:
        raise ValueError("There is nothing to compare: give at least one model's config and one GPU.")

    @cache
    def draw(model: str, phase: str, dtype: str, sequences: int, context: int) -> Content:
        tokens = context if phase == "prefill" else 1
        table = token_costs(models[model], gpus, dtype, tokens, sequences, context)
        return join(_draw(table, tokens * sequences, dtype))

    return Panel(
        draw,
        model=menu("Model", models, next(iter(models))),
        phase=menu("Phase", ("decode", "prefill"), "decode"),
        dtype=menu("Type", _TYPES, "bfloat16"),
        sequences=slider("Sequences", [2**power for power in range(9)], 1),
        context=slider("Context", [2**power for power in range(7, 16)], 1024),
    )


def _draw(table: pd.DataFrame, tokens: int, dtype: str) -> Content:
    type_name = next(label for label, name in _TYPES if name == dtype)
    absent = table.reason.str.replace(f"lacks {dtype}", f"has no {type_name}")
    if table.time.isna().all():
        raise ValueError(f"None of these GPUs can run it. {table.index[0]}: {absent.iloc[0]}.")
    notes = table.basis.where(table.time_tested, table.basis + "\nuntested").where(table.time.notna(), "")
    title = f"{table.time.idxmin()} is fastest: {quantity(table.time.min() * tokens, 's')}"
    title += f" for a pass of {count(tokens, 'token')}"
    return [
        heading(title, "predicted; bars: one token"),
        bar_table(_FIGURES, [Bars(table.assign(absent=absent), PREDICTED)], title, notes.rename("Rests on")),
        caption(f"Lines are 90% intervals. Weights and KV cache take {quantity(table.memory.max(), 'B')}."),
    ]
