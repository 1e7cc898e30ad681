"""CUDA C programs whose results on a GPU are stored, to test the machine's instructions against."""
