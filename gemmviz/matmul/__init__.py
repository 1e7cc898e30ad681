"""`gemmviz.gemm`: from users' arrays to a planned launch of the kernel that the model chooses."""
