"""The hand-out: a transpose, and a product with a ReLU."""

import numpy as np

from gemmviz import course


def matrix(random, rows, cols):
    return random.standard_normal((rows, cols), np.float32)


def empty(rows, cols):
    return np.full((rows, cols), np.nan, np.float32)


def tiles(rows, cols):
    """A block of 16×16 threads for each 16×16 cells, with x along the rows."""
    return ((cols + 15) // 16, (rows + 15) // 16), (16, 16)


transposing = course.Exercise(
    "transpose",
    shapes=[(32, 48), (21, 37)],
    launch=tiles,
    arguments=lambda random, rows, cols: (matrix(random, rows, cols), empty(cols, rows), rows, cols),
    result=lambda A, T, rows, cols: A.T,
    goals=[course.uses_shared_memory],
    forbidden=["uncoalesced"],
    hints=["Copy a tile of A to shared memory by rows, and read it back by columns."],
    points=4,
)

rectifying = course.Exercise(
    "relu_product",
    shapes=[(32, 32, 32), (18, 21, 35)],
    launch=lambda m, n, k: tiles(m, n),
    arguments=lambda random, m, n, k: (matrix(random, m, k), matrix(random, k, n), empty(m, n), m, n, k),
    result=lambda A, B, C, m, n, k: np.maximum(A @ B, 0),
    timed=(2048, 2048, 2048),
    most_seconds=0.005,
    hints=["Write the product first.", "Take the maximum once, after the sum."],
    points=6,
)
