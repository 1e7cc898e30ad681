"""The front end for Numba source. It types a kernel by Numba's rules, and writes the machine's steps."""
