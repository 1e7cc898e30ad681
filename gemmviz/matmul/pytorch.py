"""The product as the PyTorch operator `gemmviz::gemm`, which autograd and `torch.compile` can follow."""

from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from gemmviz.configs import Config, parse_config
from gemmviz.dtypes import DTYPES
from gemmviz.matmul.gemm import multiply, product_of


@torch.library.custom_op("gemmviz::gemm", mutates_args=())
def operator(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor | None, alpha: float, beta: float, config: str | None
) -> torch.Tensor:
    target = None if c is None else c.clone(memory_format=torch.contiguous_format)
    return multiply(a, b, target, alpha, beta, config)


@operator.register_fake
def _result(a: Any, b: Any, c: Any, alpha: float, beta: float, config: str | None) -> torch.Tensor:
    product = product_of(a, b, c, beta, parse_config(config) if config else None)
    result = getattr(torch, DTYPES[product.dtype].result)
    return (a if c is None else c).new_empty(product.shape, dtype=result)


def _remember(ctx: Any, inputs: tuple, output: torch.Tensor) -> None:
    a, b, _, ctx.alpha, ctx.beta, _ = inputs
    ctx.like_a, ctx.like_b = (a.shape, a.device), (b.shape, b.device)
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)


def _summed(left: torch.Tensor, right: torch.Tensor, alpha: float, shape: Any, device: Any) -> torch.Tensor:
    """The gradient of an operand. One that a batch shares gets the sum, as a single product with a long k."""
    if left.dim() == right.dim() == 3 and (1, *shape)[-3] == 1:
        left, right = left.mT.flatten(0, 1).mT, right.flatten(0, 1)
    return operator(left, right, None, alpha, 0, None).view(shape).to(device)


def _gradients(ctx: Any, gradient: torch.Tensor) -> tuple:
    a, b = (x if x is None else x.to(gradient) for x in ctx.saved_tensors)
    of_a = None if b is None else _summed(gradient, b.mT, ctx.alpha, *ctx.like_a)
    of_b = None if a is None else _summed(a.mT, gradient, ctx.alpha, *ctx.like_b)
    return of_a, of_b, ctx.beta * gradient if ctx.needs_input_grad[2] else None, None, None, None


operator.register_autograd(_gradients, setup_context=_remember)


def followed(a: Any, b: Any, c: Any, alpha: float, beta: float, config: str | Config | None) -> torch.Tensor:
    """As in `addmm_`, the write to `c` is a step that autograd sees."""
    given = (a, b) if c is None else (a, b, c)
    if not all(isinstance(each, torch.Tensor) for each in given):
        raise ValueError("PyTorch cannot follow other arrays: pass tensors alone, or detach them.")
    if any(unpack_dual(each).tangent is not None for each in given):
        raise ValueError("gemm has no forward-mode derivative: use torch.matmul, or backward().")
    result = operator(a, b, c, alpha, beta, None if config is None else str(config))
    return result if c is None else c.copy_(result)
