"""A planned product on one library's GPU arrays, which only allocates and launches."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import cupy as cp

from gemmviz.configs import Config
from gemmviz.devices import Device
from gemmviz.gpu.build import build_ahead
from gemmviz.gpu.driver import current_context, enter_context, leave_context, live_device, primary_context
from gemmviz.gpu.launch import plan_of
from gemmviz.gpu.workload import require_memory, too_large
from gemmviz.kernels.variant import Operands, variants_of_launch
from gemmviz.matmul.arrangement import Arrangement, Product, Stored, arrange
from gemmviz.matmul.choice import candidates, choose_config
from gemmviz.matmul.libraries import Library
from gemmviz.problem import Problem


def plan_call(product: Product, given: Mapping[str, Stored]) -> "Call | None":
    arrangement = arrange(product, given["a"], given["b"], given.get("c"))
    if arrangement is None:
        return None
    with cp.cuda.Device(given["a"].gpu) as device:
        return Call(product, arrangement, given, device.id)


def _built_choice(problem: Problem, operands: Operands, device: Device) -> Config:
    """If it must be compiled, the idle cores compile what other shapes will choose."""
    chosen = choose_config(problem, device, operands)
    configs = (chosen, *candidates(problem.dtype, device))
    launches = (variants_of_launch(config, problem, operands, device.cc) for config in configs)
    build_ahead(next(launches), chain.from_iterable(launches))
    return chosen


class Call:
    def __init__(self, product: Product, found: Arrangement, given: Mapping[str, Stored], gpu: int) -> None:
        self._problem, element = found.problem, found.problem.element
        self._shape, self._result, self._swapped = product.shape, element.result, found.swapped
        self._gpu, self._context = gpu, primary_context(gpu)
        self._a_span, self._b_span = (given[name].span(element.bytes) for name in "ab")
        self._c_span = element.result_bytes * self._problem.batch * self._problem.m * self._problem.n
        require_memory(self._problem, self._c_span)
        config = product.config or _built_choice(self._problem, found.operands, live_device(gpu))
        self._plan = plan_of(self._problem, config, found.operands)

    def __call__(self, library: Library, a: Any, b: Any, c: Any, alpha: float, beta: float) -> Any:
        """The result, or None if `c` overlaps an operand, which would change as it is read."""
        plan, address = self._plan, library.address
        left, right = address(a), address(b)
        if c is not None:
            target = address(c)
            if -self._c_span < target - left < self._a_span or -self._c_span < target - right < self._b_span:
                return None
        if self._swapped:
            left, right = right, left
        if elsewhere := current_context() != self._context:  # the thread may have none, or another GPU's
            enter_context(self._context)
        try:
            if c is None:
                c = library.empty(a, self._shape, self._result)
                target = address(c)
            workspace = library.workspace(a, plan.workspace_bytes) if plan.workspace_bytes else None
            spare = 0 if workspace is None else address(workspace)
            plan.launch(left, right, target, spare, alpha, beta, library.stream(self._gpu))
        except cp.cuda.memory.OutOfMemoryError:
            raise too_large(self._problem, self._problem.bytes + plan.workspace_bytes) from None
        finally:
            if elsewhere:
                leave_context()
        return c
