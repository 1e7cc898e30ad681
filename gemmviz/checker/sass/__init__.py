"""The front end for Hopper's machine code, as nvdisasm lists it."""
