"""A second judge for CUDA C: g++ tests each index into an array, which a GPU cannot do for its registers.

It runs one block on the CPU, a thread at a time. No index depends on data, so barriers play no part.
"""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from studies.mutants.grading import STAGES
from studies.mutants.in_c import CudaMutant, cuda_mutants

VERDICTS = Path(__file__).with_name("verdicts_in_c.csv")
_SIDE = 160  # past any tile, so that no guard hides an index
_AS_ON_A_GPU = """
#include <algorithm>
using std::min;
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __syncthreads()
#define __syncwarp()
#define __threadfence_block()
typedef float __half;
struct { int x, y, z; } threadIdx, blockIdx, blockDim;
void atomicAdd(float* cell, float value) { *cell += value; }
"""
_MAIN = """
float A[{side} * {side}], B[{side} * {side}], C[{side} * {side}];
int main() {{
    blockDim = {{{x}, {y}}};
    for (threadIdx.y = 0; threadIdx.y < {y}; threadIdx.y++)
        for (threadIdx.x = 0; threadIdx.x < {x}; threadIdx.x++) {name}(A, B, C, {side}, {side}, {side});
}}
"""


def verdict_of(mutant: CudaMutant) -> str:
    _, (x, y) = mutant.original.launch(_SIDE, _SIDE, _SIDE)
    kernel = mutant.for_the_gpu(watched=False).replace("#include <cuda_fp16.h>", "")
    source = _AS_ON_A_GPU + kernel + _MAIN.format(side=_SIDE, x=x, y=y, name=mutant.name)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "block")
        command = ["g++", "-fsanitize=bounds-strict", "-fno-sanitize-recover", "-xc++", "-", "-o", program]
        subprocess.run(command, input=source, text=True, check=True)  # type: ignore[arg-type]
        run = subprocess.run([program], capture_output=True, text=True, timeout=60)
    if "out of bounds" in run.stderr:
        return "out-of-bounds"
    run.check_returncode()
    return "right"


def main() -> None:
    """Only what the GPU found right is judged again."""
    table = pd.read_csv(VERDICTS, index_col="name")
    names = table.index[(table[STAGES] == "right").all(axis=1)]
    found = Parallel(-1, prefer="threads")(delayed(verdict_of)(cuda_mutants()[name]) for name in names)
    table["bounds"] = pd.Series(found, names)
    table.to_csv(VERDICTS)
    print(table.bounds.value_counts())


if __name__ == "__main__":
    main()
