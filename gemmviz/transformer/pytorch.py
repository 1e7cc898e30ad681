"""The products of any PyTorch module, as its dispatcher sees them."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd


def _sizes(operator: str, given: Any, result: Any, is_weight: Any) -> Iterator[tuple]:
    """Whether it has weights, and m, n, k and the batch. The weights are always the n×k operand."""
    if operator == "convolution" and not given[6]:
        (n, *window), groups = given[1].shape, given[8]
        yield True, result.numel() // n, n // groups, math.prod(window), groups
    elif operator == "_grouped_mm" and given[0].dim() == 2 < given[1].dim():  # experts share the rows evenly
        (rows, busier), (experts, k, n) = divmod(len(given[0]), len(given[1])), given[1].shape
        yield from ((True, rows, n, k, experts - busier), (True, rows + 1, n, k, busier))
    elif re.fullmatch("b?mm|mv|add(b?mm|mv)|baddbmm|_scaled_mm|_int_mm", operator):
        a, b = given["add" in operator :][:2]
        (*batch, m, k), n = a.shape, b.shape[-1] if b.dim() > 1 else 1
        yield is_weight(a) or is_weight(b), *((n, m) if is_weight(a) else (m, n)), k, math.prod(batch)
    elif re.search("_mm|gemm|rnn|attention|trilinear|convolution", operator):
        raise ValueError(f"The module calls {operator}, whose products cannot be listed.")


def torch_products(module: Any, *inputs: Any, **keywords: Any) -> pd.DataFrame:
    """Lists a PyTorch module's matrix products, in the columns of `transformer_products`. Needs PyTorch.

    The module is called once on meta tensors, so nothing is computed and its own weights stay as they are.
    A row's name is its layer's, with `*` for a number. It starts with "attention" if it has no weights.

    Parameters
    ----------
    module
        A `torch.nn.Module`, on any device.
    *inputs, **keywords
        What it is called with.

    Examples
    --------
    >>> import torch
    >>> print(*gv.torch_products(torch.nn.Linear(64, 10), torch.empty(8, 64)).iloc[0])
    Linear 8 10 64 1 1
    """
    import torch
    from torch.utils import _python_dispatch, _pytree, module_tracker

    # As fake tensors, so that transformers leaves out its checks of their values.
    fake, found = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True), Counter[tuple]()
    given = dict(module.named_parameters()) | dict(module.named_buffers()), inputs, keywords
    state, *rest = _pytree.tree_map_only(torch.Tensor, lambda x: fake.from_tensor(x.to("meta")), given)
    weights = {state[name].untyped_storage() for name, _ in module.named_parameters()}

    class Listening(_python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator: Any, _: Any, given: Any = (), options: Any = None) -> Any:
            result, name = operator(*given, **options or {}), operator.overloadpacket.__name__
            if name in ("_to_copy", "clone") and given[0].untyped_storage() in weights:
                weights.add(result.untyped_storage())
            path = max(layers.parents - {"Global"}, key=len, default="")
            layer = re.sub(r"\.\d+(?=\.)", ".*", path).split(".", 1)[-1]
            layer = re.sub("^attention", "self.attention", layer)  # or its weights would pass for none
            for has_weights, *sizes in _sizes(name, given, result, lambda x: x.untyped_storage() in weights):
                if all(sizes) and (has_weights or sizes[2] > 1):  # with no sum, it is a table such as RoPE's
                    found[layer if has_weights else f"attention in {layer}", *sizes] += 1
            return result

    try:
        with (
            torch.no_grad(),
            torch.device("meta"),
            fake,
            module_tracker.ModuleTracker() as layers,
            Listening(),
        ):
            torch.func.functional_call(module, state, *rest)
    except RuntimeError as error:
        raise ValueError(f"The module cannot run on meta tensors, which hold no values: {error}") from error
    return pd.DataFrame([(*row, n) for row, n in found.items()], columns="name m n k batch count".split())
