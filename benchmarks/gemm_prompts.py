"""The seconds that `gemmviz.gemm` loses to compiling and planning, on prompts of new lengths.

    python benchmarks/gemm_prompts.py SEED

It needs a GPU and PyTorch. It starts from an empty cache, and runs the prompts twice: the loss is the
difference.
"""

import os
import random
import sys
import tempfile
import time

import torch

import gemmviz as gv

PROMPTS, LONGEST = 200, 4096
LAYER = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336))  # of Llama 3 8B


def seconds_of_each(lengths, layer):
    found = []
    for length in lengths:
        began = time.perf_counter()
        for tokens, weights in layer:
            gv.gemm(tokens[:length], weights.T)
        torch.cuda.synchronize()
        found.append(time.perf_counter() - began)
    return found


def main():
    lengths = random.Random(int(sys.argv[1])).sample(range(1, LONGEST + 1), PROMPTS)
    layer = [[torch.randn(rows, k, device="cuda").bfloat16() for rows in (LONGEST, n)] for n, k in LAYER]
    first, second = (torch.tensor(seconds_of_each(lengths, layer)) for _ in range(2))
    for length in lengths:
        for tokens, weights in layer:
            exact = tokens[:length].float() @ weights.T.float()
            torch.testing.assert_close(
                gv.gemm(tokens[:length], weights.T).float(), exact, rtol=1e-2, atol=0.1
            )
    lost = first - second
    print(f"Lost on {len(os.sched_getaffinity(0))} cores: {lost.sum():.1f} s.", end=" ")
    print(f"The first prompt lost {lost[0]:.1f} s, and the others at most {lost[1:].max():.2f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["GEMMVIZ_CACHE"]:
        main()
