"""The kinds of operation that a trace counts, and the instructions that each takes."""

import json
from enum import Enum, IntEnum, auto
from pathlib import Path


class Source(Enum):
    """What a number may depend on, besides loops. The compiler can work out any other."""

    LAUNCH, DATA = range(2)


class Operation(IntEnum):
    MULTIPLY_ADD = auto()
    FLOAT32 = auto()  # any other arithmetic on the data
    FLOAT64 = auto()  # arithmetic, or a conversion
    ACCESS = auto()
    SHUFFLE = auto()
    BARRIER = auto()
    WARP_BARRIER = auto()
    THREAD_START = auto()
    GLOBAL_ADDRESS = auto()
    SHARED_ADDRESS = auto()
    # For these two kinds of global access, the compiler works the address out afresh each time.
    GUARDED_ACCESS = auto()  # under a condition
    IRREGULAR_ACCESS = auto()  # with a clamped index, or in a loop within a loop
    COMPARISON = auto()  # of numbers that differ between threads, and that was not made before
    CLAMP = auto()  # a minimum or a maximum of integers
    DIVISION = auto()  # by a number that the compiler does not know
    LOOP_START = auto()
    LOOP_PASS = auto()  # of the loop as it is compiled


COSTS_FILE = Path(__file__).with_name("instructions.json")  # made by `make fits`, from the counters
FITTED_INSTRUCTIONS = {Operation[name]: cost for name, cost in json.loads(COSTS_FILE.read_bytes()).items()}
_SET_INSTRUCTIONS = {
    Operation.CLAMP: 0.0,  # it counts through the accesses that it makes irregular
    Operation.DIVISION: 20.0,  # there is no such instruction: it refines a float's reciprocal
    Operation.LOOP_PASS: 3.0,  # an addition, a comparison and a branch
}
INSTRUCTIONS = dict.fromkeys(Operation, 1.0) | _SET_INSTRUCTIONS | FITTED_INSTRUCTIONS
