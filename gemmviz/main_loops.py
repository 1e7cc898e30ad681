"""How the fast families' main loops copy and read their tiles."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MainLoop:
    name: str  # the model keeps its fitted costs and coefficients under this
    copy_bytes: tuple[int, int, int]  # a lane's: along k, across k, and in the slower form; 0 with TMA
    paired_lanes: bool = False  # neighbouring lanes read the same floats of B, which halves the wavefronts


REGISTER = MainLoop("register", (16, 16, 4))
PIPELINED = MainLoop("pipelined", (4, 16, 4))
MMA = MainLoop("mma", (16, 16, 16))
WGMMA = MainLoop("wgmma", (0, 0, 0))
BF16X6 = MainLoop("bf16x6", (0, 0, 0))
SKINNY = MainLoop("skinny", (0, 0, 0))
GEMV = MainLoop("gemv", (16, 16, 4))
_CUTLASS_TWO_STAGES = MainLoop("cutlass two stages", (4, 4, 4), paired_lanes=True)
_CUTLASS_MULTISTAGE = MainLoop("cutlass multistage", (4, 4, 4), paired_lanes=True)
_CUTLASS_TENSOR = MainLoop("cutlass tensor", (16, 16, 16))


def of_cutlass(tensor: bool, stages: float) -> MainLoop:
    """Also stands for other tools' kernels, of which only the tiles are known."""
    if tensor:
        return _CUTLASS_TENSOR
    return _CUTLASS_MULTISTAGE if stages > 2 else _CUTLASS_TWO_STAGES
