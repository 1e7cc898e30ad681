"""The kinds of operation that a trace counts, and the instructions that each takes."""

from enum import IntEnum, auto


class Operation(IntEnum):
    MULTIPLY_ADD = 0
    FLOAT32 = auto()  # any other arithmetic on the data
    FLOAT64 = auto()  # arithmetic, or a conversion
    SHARED_ACCESS = auto()
    GLOBAL_ACCESS = auto()
    SHUFFLE = auto()
    BARRIER = auto()
    THREAD_START = auto()
    GLOBAL_ADDRESS = auto()  # one that is not a constant away from an earlier one
    SHARED_ADDRESS = auto()
    # For these two kinds of global access, the compiler works the address out afresh each time.
    GUARDED_ACCESS = auto()  # under a condition
    IRREGULAR_ACCESS = auto()  # with a clamped index, or in a loop within a loop
    COMPARISON = auto()
    INTEGER = auto()  # a shift, a mask, a minimum or a division by a constant
    DIVISION = auto()  # by a number that the compiler does not know
    LOOP_START = auto()
    UNEVEN_LOOP_START = auto()  # further work, if the bounds depend on the thread or the block
    LOOP_PASS = auto()  # of the loop as it is compiled


# `python benchmarks/trace_counts.py` fits these to the counters.
FITTED_INSTRUCTIONS = {
    Operation.THREAD_START: 20.44,
    Operation.GLOBAL_ADDRESS: 0.86,
    Operation.SHARED_ADDRESS: 3.01,
    Operation.GUARDED_ACCESS: 5.79,
    Operation.IRREGULAR_ACCESS: 3.12,
    Operation.COMPARISON: 3.69,
    Operation.LOOP_START: 10.18,
    Operation.UNEVEN_LOOP_START: 24.9,
}
_SET_INSTRUCTIONS = {
    Operation.DIVISION: 20.0,  # there is no such instruction: it refines a float's reciprocal
    Operation.LOOP_PASS: 3.0,  # an addition, a comparison and a branch
}
INSTRUCTIONS = [(_SET_INSTRUCTIONS | FITTED_INSTRUCTIONS).get(operation, 1.0) for operation in Operation]
