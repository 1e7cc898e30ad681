"""Runs blocks of threads in lockstep, and logs what they do. It knows nothing of a kernel's language."""

from gemmviz.checker.machine.lockstep import Machine, TooLargeError
from gemmviz.checker.machine.memory import ATOMIC, READ, WRITE, Access, Argument, Buffer, garbage, group
from gemmviz.checker.machine.operations import Operation, Source
from gemmviz.checker.machine.program import END, Comparison, Loop, Program, Skip, Visit
from gemmviz.checker.machine.runs import Run
from gemmviz.checker.machine.threads import Dim3, Integer, Mask, Vector, integer, values_of
