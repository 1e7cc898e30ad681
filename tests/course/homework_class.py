"""A made-up class's answers to examples/assignment, named as Canvas and Moodle export them."""

from itertools import cycle
from pathlib import Path

from course.messy_class import notebook, zipped

ASSIGNMENT = Path(__file__).parents[2] / "examples" / "assignment"
HEAD = "from numba import cuda, float32\n"
TRANSPOSE = """
@cuda.jit
def transpose(A, T):
    tile = cuda.shared.array((16, 17), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = 16 * cuda.blockIdx.y, 16 * cuda.blockIdx.x
    if top + y < A.shape[0] and left + x < A.shape[1]:
        tile[y, x] = A[top + y, left + x]
    cuda.syncthreads()
    if left + y < T.shape[0] and top + x < T.shape[1]:
        T[left + y, top + x] = tile[x, y]
"""
DIRECT = """
@cuda.jit
def transpose(A, T):
    col, row = cuda.grid(2)
    if row < A.shape[0] and col < A.shape[1]:
        T[col, row] = A[row, col]
"""
RELU = """
@cuda.jit
def relu_product(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = max(total, float32(0))
"""
# x runs down the rows of each tile.
SLOW_RELU = RELU.replace(
    "cuda.grid(2)", "16 * cuda.blockIdx.x + cuda.threadIdx.y, 16 * cuda.blockIdx.y + cuda.threadIdx.x"
)
TRANSPOSE_IN_C = """
__global__ void transpose(const float* A, float* T, int rows, int cols) {
    __shared__ float tile[16][17];
    int x = threadIdx.x, y = threadIdx.y, top = 16 * blockIdx.y, left = 16 * blockIdx.x;
    if (top + y < rows && left + x < cols) tile[y][x] = A[(top + y) * cols + left + x];
    __syncthreads();
    if (left + y < cols && top + x < rows) T[(left + y) * rows + top + x] = tile[x][y];
}
"""
RELU_IN_C = """
__global__ void relu_product(const float* A, const float* B, float* C, int m, int n, int k) {
    int col = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    if (row >= m || col >= n) return;
    float total = 0;
    for (int i = 0; i < k; i++) total += A[row * k + i] * B[i * n + col];
    C[row * n + col] = fmaxf(total, 0);
}
"""
ONLY_SHORT = TRANSPOSE.replace("if top + y < A.shape[0]", "if top + y < min(A.shape[0], 48)")
GRADED = "import homework\nfrom gemmviz import course\ncourse.grade(transpose, homework.transposing)"
# A student's files, and the points for the transpose and for the product.
WORK = [
    ({"work.ipynb": notebook(HEAD + TRANSPOSE, GRADED, RELU)}, (4, 6)),
    ({"work.py": HEAD + DIRECT + RELU.replace("max(total, float32(0))", "total")}, (0, 0)),
    (
        {
            "work.cu": '#include "tile.cuh"\n' + TRANSPOSE_IN_C.replace("17", "WIDTH"),
            "tile.cuh": "#define WIDTH 17",
        },
        (4, 0),
    ),
    ({"work.py": HEAD + ONLY_SHORT + SLOW_RELU}, (0, 0)),
    (
        {
            "work.zip": zipped(
                {
                    "hw/main.py": f"{HEAD}from sizes import WIDTH\n" + TRANSPOSE.replace("17", "WIDTH"),
                    "hw/sizes.py": "WIDTH = 17",
                }
            )
        },
        (4, 0),
    ),
    ({"a.cu": RELU_IN_C, "b.py": HEAD + TRANSPOSE.replace("    cuda.syncthreads()\n", "")}, (0, 6)),
    ({"report.pdf": "%PDF-1.7"}, (0, 0)),
    (
        {"work.ipynb": notebook("%%cuda_c" + TRANSPOSE_IN_C, GRADED, HEAD + RELU.replace("):", ")", 1))},
        (4, 0),
    ),
    (
        {"work.cu": TRANSPOSE_IN_C.replace("tile[x][y]", "tile[y][x]") + RELU_IN_C.replace("fmaxf", "fminf")},
        (0, 0),
    ),
    ({"work.ipynb": notebook(HEAD + DIRECT, GRADED, TRANSPOSE, GRADED)}, (4, 0)),
]


def export(students):
    """The zip, and each student's points by their number. Canvas has the even numbers, Moodle the odd."""
    files, expected = {}, {}
    for at, (work, points) in zip(range(students), cycle(WORK)):
        number = 7000 + at + at // len(WORK) % 2 * 3001
        expected[number] = points
        for place, (name, content) in enumerate(work.items()):
            canvas = f"student{at}_{'LATE_' * (at % 3 == 0)}{number}_{number}{place}_{name}"
            moodle = f"Student Ł{at}_{number}_assignsubmission_file{'_/' if at % 3 else '_'}{name}"
            files[moodle if number % 2 else canvas] = content
    return zipped(files), expected


def points_in(gradebook):
    """From its rows, as `export` gives them."""
    return {
        int(row["ID"] or row["Identifier"].split()[1]): (float(row["transpose"]), float(row["relu_product"]))
        for row in gradebook
    }
