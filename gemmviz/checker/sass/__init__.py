"""The front end for Hopper's machine code, as nvdisasm lists it."""

from gemmviz.checker.sass.translation import checked_program, program_of

__all__ = ["checked_program", "program_of"]
