"""Sizes that would make a model's layers faster."""

import numpy as np
import pandas as pd

from gemmviz.devices import Device
from gemmviz.models.building import model_for
from gemmviz.models.nearby import LEAST_GAIN


def size_advice(products: pd.DataFrame, gpu: str | Device, dtype: object = "bfloat16") -> pd.DataFrame:
    """Lists the products with weights that are predicted to lose time to alignment or to a last wave.

    `better_n` and `better_k` would cure it, and `gain` is how many times as fast each multiply-add would be.

    Parameters
    ----------
    products
        A table from `gemmviz.torch_products` or `gemmviz.transformer_products`.
    gpu
        A listed GPU's name, or a `Device`.
    dtype
        The number type, such as "float16".

    Examples
    --------
    >>> from gemmviz.models.advice import size_advice
    >>> gpt2 = dict(model_type="gpt2", n_layer=12, n_embd=768, n_head=12, vocab_size=50257)
    >>> advice = size_advice(gv.transformer_products(gpt2, sequences=512), "H200").set_index("name")
    >>> print(*advice.loc["lm_head", ["cause", "better_n"]])
    alignment 50304
    """
    model, rows = model_for(gpu), []
    for row in products[~products.name.str.startswith("attention")].to_dict("records"):
        sizes = {name: row[name] for name in ("m", "n", "k", "batch")}
        asked: dict = sizes | {"dtype": dtype, "layout": "nt", "cache": "cold"}
        aligned = model.recommend(**asked, families="cublas")
        gain = aligned.time.item() / aligned.nearby_time.item()
        cure = "alignment", aligned.nearby_n.item(), aligned.nearby_k.item(), gain
        if gain < LEAST_GAIN:  # a whole number of tiles, and at most a tenth fewer columns
            n = np.append(row["n"], np.arange(row["n"] // 128 * 128, 0.9 * row["n"], -128)[:16])
            each = model.predict(**asked | {"n": n}, config="cublas").time.values / n
            cure = "waves", n[each.argmin()], row["k"], each[0] / each.min()
        if cure[-1] >= LEAST_GAIN:
            rows.append((*row.values(), *cure))
    advice = pd.DataFrame(rows, columns=[*products, "cause", "better_n", "better_k", "gain"])
    return advice.astype({"better_n": int, "better_k": int})
