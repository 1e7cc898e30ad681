"""A user's own kernel as a config, so that it is built, launched and stored as the rungs are."""

import math
from dataclasses import dataclass, field

from gemmviz.configs import Config
from gemmviz.families import OWN, Family

Sides = tuple[int, int, int]


@dataclass(frozen=True)
class OwnKernel(Config):
    """Made by `gemmviz.gpu.own.own_kernel`, for one launch."""

    label: str = ""
    pickled: bytes = field(default=b"", repr=False)  # its function, which other processes compile
    roles: tuple[str | int | float, ...] = ()  # each argument, as the checker names it, or its number
    flat: bool = False  # the matrices are passed as 1-D arrays
    launch_grid: Sides = (1, 1, 1)
    launch_block: Sides = (1, 1, 1)
    dynamic_bytes: int | None = None  # of `cuda.shared.array(0, ...)`; None: 48 KiB, if there is one
    plain_loops: bool = True  # false leaves it as Numba compiles it

    @property
    def family(self) -> Family:
        return OWN

    @property
    def name(self) -> str:
        return self.label

    @property
    def threads(self) -> int:
        return math.prod(self.launch_block)

    @property
    def launch(self) -> str:
        """Part of its rows' hash, since the same code does other work under another launch."""
        grid, block = ("x".join(map(str, sides)) for sides in (self.launch_grid, self.launch_block))
        launch = f"[{grid}, {block}, {self.dynamic_bytes}]" if self.dynamic_bytes else f"[{grid}, {block}]"
        numbers = [role for role in self.roles if not isinstance(role, str)]
        return f"{launch}({', '.join(map(str, numbers))})" if numbers else launch
