"""What the compiled loops of the fast families cost, beside their arithmetic.

The copy widths are read from the source. The other figures are fitted to Nsight Compute's counters, by
`benchmarks/family_counts.py`.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Instructions(NamedTuple):
    """Warp instructions."""

    step: float  # of each warp, for each tile along k
    copy: float  # for each request that copies a part of a tile
    start: float  # of each warp
    output: float  # for 32 elements of C
    unstaged_output: float  # more for those, if they are partial sums or C's rows are not aligned


class Wavefronts(NamedTuple):
    """Of the L1's data pipe, for each 128 bytes."""

    along_k: float  # of an operand whose stored rows run along k
    along_aligned_k: float  # more, if those rows start in the same bank
    across_k: float
    narrow: float  # more, if the rows' alignment calls for the slower form
    output: float  # of C
    unstaged_output: float


@dataclass(frozen=True)
class MainLoop:
    name: str
    copy_bytes: tuple[int, int, int]  # a lane's: along k, across k, and in the slower form
    instructions: Instructions
    shared: Wavefronts
    global_: Wavefronts
    paired_lanes: bool = False  # neighbouring lanes read the same floats of B, which halves the wavefronts


REGISTER = MainLoop(
    "register",
    (16, 16, 4),
    Instructions(44.1, 6.3, 0, 8.87, 0),
    Wavefronts(1.77, 0.02, 0.96, 0, 0.11, 0),
    Wavefronts(3.06, 0, 1.13, 3.54, 2.48, 0.76),
)
PIPELINED = MainLoop(
    "pipelined",
    (4, 16, 4),
    Instructions(10.8, 7.05, 350, 2.98, 0),
    Wavefronts(4.49, 0.94, 0.98, 1.52, 0.2, 0),
    Wavefronts(0.15, 0, 0.07, 0.25, 1.31, 0.43),
)
MMA = MainLoop(
    "mma",
    (16, 16, 2),
    Instructions(11.9, 6.88, 839, 1.22, 11.5),
    Wavefronts(0.17, 0.06, 0.54, 2.34, 0, 5.16),
    Wavefronts(0, 0.12, 0.18, 4.84, 3.79, 0),
)
WGMMA = MainLoop(
    "wgmma",
    (0, 0, 0),
    Instructions(53.9, 0, 9.21, 5.25, 6.24),
    Wavefronts(0, 0.02, 0.03, 0, 0.38, 0),
    Wavefronts(0, 0.01, 0.01, 0.42, 0, 3.75),
)
CUTLASS_TWO_STAGES = MainLoop(
    "cutlass two stages",
    (4, 4, 4),
    Instructions(25.4, 7.62, 392, 6.48, 0),
    Wavefronts(1.12, 0.02, 1.29, 0, 0, 0),
    Wavefronts(2.03, 1.93, 1.19, 0, 0, 0),
    paired_lanes=True,
)
CUTLASS_MULTISTAGE = MainLoop(
    "cutlass multistage",
    (4, 4, 4),
    Instructions(30.2, 7.62, 287, 10.9, 0),
    Wavefronts(16.5, 0, 3.53, 0, 1.22, 0),
    Wavefronts(0.12, 0, 0.11, 0, 0.93, 0),
    paired_lanes=True,
)
CUTLASS_TENSOR = MainLoop(
    "cutlass tensor",
    (16, 16, 16),
    Instructions(26.9, 7.16, 638, 2.18, 0),
    Wavefronts(0.17, 0, 0.18, 0, 5.64, 0.74),
    Wavefronts(0.04, 0, 0.04, 0, 1.16, 0.02),
)


def of_cutlass(tensor: bool, stages: float) -> MainLoop:
    """Also stands for other tools' kernels, of which only the tiles are known."""
    if tensor:
        return CUTLASS_TENSOR
    return CUTLASS_MULTISTAGE if stages > 2 else CUTLASS_TWO_STAGES
