"""Users' kernels that lean on Python's meaning, or on the checker's conventions. All compute A·B."""

from numba import cuda, float32, int32, uint8


@cuda.jit
def negative_indices(A, B, C):
    col, row = cuda.grid(2)
    m, n = C.shape
    if row < m and col < n:
        total = float32(0)
        for i in range(-A.shape[1], 0):
            total += A[row - m, i] * B[i, col]
        C[row, col - n] = total


@cuda.jit
def counts_down(A, B, C):
    col, row = cuda.grid(2)
    k, i = A.shape[1], 0
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(k - 1, -1, -2):
            total += A[row, i] * B[i, col]
        for j in range(1 - i, k, 2):  # i keeps its last value
            total += A[row, j] * B[j, col]
        C[row, col] = total


@cuda.jit
def large_integers(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total, grown = float32(0), 1
        for _ in range(40):
            grown *= 2
        for i in range(A.shape[1]):
            past_32_bits = (i * 100_000 * 100_000) // 10_000_000_000
            floored = (i - 7) // 4 * 4 + (i - 7) % 4 + 7
            total += A[row, past_32_bits] * B[floored + (grown >> 40) - 1, col]
        C[row, col] = total


@cuda.jit
def wraps_around(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1]):
            scrambled = i * 2**62  # in Numba this can wrap to a negative number
            total += A[row, i + (scrambled & 1)] * B[i, col]
        C[row, col] = total


@cuda.jit
def narrow_integers(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total, i = float32(0), int32(0)
        while i < A.shape[1]:
            total += A[row, i + uint8(i * 256)] * B[i, col]
            i += 1
        C[row, col] = total


@cuda.jit
def sizes(A, B, C, m, n, k, step=1):
    col, row = cuda.grid(2)
    if row < m and col < n:
        total = float32(0)
        for i in range(0, k, step):
            total += A[row][i] * B[:, col][i]
        C[row, col] = total


@cuda.jit
def result_first(out, a, b):
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] = 0
        for i in range(a.shape[1]):
            out[row, col] += a[row, i] * b[i, col]


@cuda.jit
def always_reads_c(A, B, C, alpha, beta):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = alpha * total + beta * C[row, col]


@cuda.jit
def adds_atomically(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        for i in range(A.shape[1]):
            cuda.atomic.add(C, (row, col), A[row, i] * B[i, col])


@cuda.jit
def dynamic_shared(A, B, C):
    sums = cuda.shared.array(0, float32)
    col, row = cuda.grid(2)
    mine = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    if row < C.shape[0] and col < C.shape[1]:
        sums[mine] = 0
        for i in range(A.shape[1]):
            sums[mine] += A[row, i] * B[i, col]
        C[row, col] = sums[mine]


@cuda.jit(device=True)
def turned(i, k, by=1):
    if i >= by:
        return i - by
    return i - by + k


@cuda.jit
def index_from_a_helper(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total, k = float32(0), A.shape[1]
        for i in range(k):
            total += A[row, turned(i, k)] * B[turned(i, k=0), col]  # B's first is negative
        C[row, col] = total


@cuda.jit
def flat_with_scalars(A, B, C, m, n, k, tile, half):
    col, row = cuda.blockIdx.x * tile + cuda.threadIdx.x, cuda.grid(2)[1]
    if row < m and col < n:
        total = float32(0)
        for i in range(k):
            total += A[row * k + i] * B[i * n + col]
        C[row * n + col] = total * half + total * half


KERNELS = {
    kernel.__name__: kernel
    for kernel in (
        *(negative_indices, counts_down, large_integers, wraps_around, narrow_integers),
        *(sizes, result_first, always_reads_c, adds_atomically, dynamic_shared, index_from_a_helper),
    )
}


def launch(m, n, k):
    return (-(-n // 16), -(-m // 8)), (16, 8)
