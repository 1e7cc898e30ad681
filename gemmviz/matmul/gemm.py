"""The call itself. It is all that runs again for arrays like those of an earlier call."""

import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from gemmviz.configs import Config, parse_config
from gemmviz.gpu.availability import require_gpu
from gemmviz.matmul.arrangement import Product, Stored, checked
from gemmviz.matmul.libraries import Description, is_followed, library_of, read_only, shape_and_type
from gemmviz.problem import parse_scalar

if TYPE_CHECKING:
    from gemmviz.matmul.call import Call

MOST_PLANS = 4096


def gemm(
    a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 0, config: str | Config | None = None
) -> Any:
    """Computes alpha·a·b + beta·c on the GPU. Needs a GPU.

    Sums are float32, but for FP8's within each 128 steps of k, which keep about 14 bits. Work on GPU arrays
    goes on their library's current stream. Tensors get gradients, and `torch.compile` takes the call.

    Parameters
    ----------
    a, b
        NumPy, CuPy or PyTorch arrays, or any with `__cuda_array_interface__`, in float32, float16, bfloat16
        or FP8. FP8 gives bfloat16. 3-D arrays are batches, and one of the two may be a single matrix.
    c
        As in BLAS, it is overwritten and returned. Without it, the result is a new array of `a`'s kind.
    alpha, beta
        The scalars of C = alpha·A·B + beta·C.
    config
        A config's name. By default the model chooses a Numba kernel.

    Examples
    --------
    >>> import numpy as np
    >>> gv.gemm(np.ones((2, 3), "float32"), np.ones((3, 2), "float32")).tolist()
    [[3.0, 3.0], [3.0, 3.0]]
    """
    if (torch := sys.modules.get("torch")) and is_followed(torch, a, b, c):
        from gemmviz.matmul.pytorch import followed

        return followed(a, b, c, alpha, beta, config)
    result = multiply(a, b, c, alpha, beta, config)
    if c is not None and torch and isinstance(c, torch.Tensor):  # autograd may have saved it
        torch.autograd.graph.increment_version(c)
    return result


def multiply(a: Any, b: Any, c: Any, alpha: float, beta: float, config: str | Config | None) -> Any:
    alpha, beta = parse_scalar("alpha", alpha), parse_scalar("beta", beta)
    chosen = None if config is None else parse_config(config)
    library = library_of(type(a))
    if alpha and library and library is library_of(type(b)) and (c is None or library is library_of(type(c))):
        describe = library.describe
        call = planned(describe(a), describe(b), None if c is None else describe(c), beta != 0, chosen)
        if call and (result := call(library, a, b, c, alpha, beta)) is not None:
            return result

    product = product_of(a, b, c, beta, chosen)
    if read_only(c):
        raise ValueError("c is read-only, and the result is written to it: pass a copy.")
    require_gpu()

    from gemmviz.matmul.copying import multiply_with_copies

    return multiply_with_copies(a, b, c, alpha, beta, product, planned)


def product_of(a: Any, b: Any, c: Any, beta: float, config: Config | None) -> Product:
    given = {"a": a, "b": b} | ({} if c is None else {"c": c})
    return checked({name: shape_and_type(name, each) for name, each in given.items()}, beta != 0, config)


@lru_cache(maxsize=MOST_PLANS)
def planned(
    a: Description, b: Description, c: Description | None, reads_c: bool, config: Config | None
) -> "Call | None":
    """The call for arrays that lie like these, or None if they must be copied first."""
    given = {name: Stored(*each) for name, each in (("a", a), ("b", b), ("c", c)) if each}
    product = checked(
        {name: (tuple(each.shape), each.dtype) for name, each in given.items()}, reads_c, config
    )
    if {each.gpu for each in given.values()} != {given["a"].gpu} - {None}:
        return None
    require_gpu()

    from gemmviz.matmul.call import plan_call

    return plan_call(product, given)
