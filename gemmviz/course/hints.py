"""Each exercise's hints, from a nudge to nearly the answer."""

HINTS = {
    "exercise_0": (
        "The kernel describes one thread, and a thread fills one cell. It needs no loop.",
        "cuda.grid(2) gives the thread's column and then its row. Some threads lie outside C, whose rows "
        "number C.shape[0] and whose columns number C.shape[1].",
        "A has one column and B has one row, so the cell is A[row, 0] times B[0, col].",
    ),
    "exercise_1": (
        "The lanes of a warp differ in x. Which index of B and C should they differ in?",
        "Neighbouring cells of a row are neighbours in memory, so x should be the column.",
        "A cell of C is the sum of A[row, i] * B[i, col] over i.",
    ),
    "exercise_2": (
        "The tile of A slides along a row of A as start grows. The tile of B slides down a column of B.",
        "Thread (x, y) copies B[start + y, col], or 0 if that row or that column lies outside B.",
        "The sum runs down column x of tile_b. The block must meet once when the tiles are whole, and again "
        "before they are overwritten.",
    ),
    "exercise_3": (
        "A warp stores down a column of tile_b, whose cells are a row's length apart. Change only WIDTH.",
        "With 16×16 threads a warp stores two neighbouring columns at once: cell [x, y] is in bank "
        "(WIDTH * x + y) % 32, for 16 values of x and two of y.",
        "Look for a width that gives one column all the even banks, and leaves the odd ones for the other.",
    ),
    "exercise_4": (
        "Divide each of the SM's resources by what one block takes of it. The least wins.",
        "A block takes threads * registers registers. Only whole blocks run, so round down with //.",
        "A block with no shared memory is not limited by it, and no SM holds more than 16 blocks.",
    ),
    "exercise_5": (
        "The thread owns rows y and y + 8, and columns x and x + 8. Which cells of the tiles do those need?",
        "a1 is for row y + 8 of tile_a. b0 and b1 come from row i of tile_b.",
        "sums[r, c] takes the a of row r times the b of column c.",
    ),
    "exercise_5b": (
        "It is exercise 5 with loops: a and b take the place of a0, a1, b0 and b1.",
        "The thread's rows are y + 16 * j and its columns x + 16 * j, for j from 0 to 3. Fill all of a and b "
        "before you multiply.",
        "a[j] is tile_a[y + 16 * j, i]. Then two loops, over r and c, add a[r] * b[c] to sums[r, c].",
    ),
    "exercise_6": (
        "Every i from 0 to k - 1 must be taken by exactly one of the four parts.",
        "A part can take every fourth i, starting at its own number. k is A.shape[1].",
        "Four threads in different blocks hold parts of one cell: cuda.atomic.add(C, (row, col), total).",
    ),
    "exercise_7": (
        "Energy is seconds times watts.",
        "A run that ends exactly at the deadline is in time.",
        "min(joules, key=joules.get) gives the name whose value is least.",
    ),
    "exercise_8": (
        "Choose among the distinct shapes, not among the runs.",
        "A slice such as names[::2] takes every second item.",
        "The answer has one item for each run, so the last loop goes over shapes.",
    ),
    "exercise_11": (
        "Start from your answer to exercise 5b, and read what limits it.",
        "Give a thread 8×8 cells, in a block's tile of 128×128. That pays only if one instruction reads four "
        "floats at once: so take its rows and columns in runs of four, and store the tile of A transposed.",
        "Load the next tiles into registers before you compute on these, to hide the wait for them.",
    ),
}
