"""The front end for Numba source. It types a kernel by Numba's rules, and writes the machine's steps."""

from gemmviz.checker.source.functions import globals_read, python_function
from gemmviz.checker.source.translation import translate
