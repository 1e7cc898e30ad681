"""Repeats the errors in docs/any-gpu.md, and remakes the stored coefficients."""

import sys
from pathlib import Path

import choice
import kernels
import library
from threadpoolctl import threadpool_limits

SHARED = Path(__file__).parents[3] / "shared" / "data"

if not SHARED.is_dir():
    sys.exit(f"The reference files are not at {SHARED}.")
with threadpool_limits(1):  # more threads gain nothing on arrays this small, and stall on a busy machine
    library.main(SHARED)
kernels.main()
with threadpool_limits(1):
    choice.main()
