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
    GUARDED_ACCESS = auto()  # a global one under a condition, whose address the compiler works out afresh
    COMPARISON = auto()
    INTEGER = auto()  # a shift, a mask, a minimum or a division by a constant
    DIVISION = auto()  # by a number that the compiler does not know
    LOOP_START = auto()
    LOOP_PASS = auto()  # of the loop as it is unrolled
    NESTED_ADDRESS = auto()


# The others take one instruction each. `python benchmarks/trace_counts.py` fits these to the counters.
FITTED_INSTRUCTIONS = {
    Operation.THREAD_START: 30.0,
    Operation.GLOBAL_ADDRESS: 1.0,
    Operation.SHARED_ADDRESS: 1.0,
    Operation.GUARDED_ACCESS: 8.0,
    Operation.COMPARISON: 1.0,
    Operation.INTEGER: 1.0,
    Operation.DIVISION: 20.0,
    Operation.LOOP_START: 10.0,
    Operation.LOOP_PASS: 3.0,
    Operation.NESTED_ADDRESS: 0.0,
}
INSTRUCTIONS = [FITTED_INSTRUCTIONS.get(operation, 1.0) for operation in Operation]
