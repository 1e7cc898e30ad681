"""How the fast families' main loops copy and read their tiles."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MainLoop:
    name: str  # the model keeps its fitted costs and coefficients under this
    copy_bytes: tuple[int, int, int]  # a lane's: along k, across k, and in the slower form; 0 with TMA
    paired_lanes: bool = False  # neighbouring lanes read the same floats of B, which halves the wavefronts


_COPY_BYTES = {"register": (16, 16, 4), "pipelined": (4, 16, 4), "mma": (16, 16, 16), "gemv": (16, 16, 4)}
_COPY_BYTES |= dict.fromkeys(("wgmma", "bf16x6", "skinny"), (0, 0, 0))


def main_loop_of(kernel: str, tensor: bool, stages: float) -> MainLoop:
    """CUTLASS's loops also stand for other tools' kernels, of which only the tiles are known."""
    if kernel in _COPY_BYTES:
        return MainLoop(kernel, _COPY_BYTES[kernel])
    if tensor:
        return MainLoop("cutlass tensor", (16, 16, 16))
    return MainLoop("cutlass multistage" if stages > 2 else "cutlass two stages", (4, 4, 4), True)
