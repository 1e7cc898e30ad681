"""The ladder of Numba CUDA kernels, one rung a file."""
