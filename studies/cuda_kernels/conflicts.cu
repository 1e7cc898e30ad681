// The tile of B is stored transposed, which has bank conflicts unless its rows are padded.
#define AT(matrix, row, col, width) matrix[(row) * (width) + (col)]

template <unsigned TILE, unsigned PAD>
__global__ void conflicts(const float *A, const float *B, float *C, unsigned m, unsigned k, unsigned n) {
    __shared__ float rows[TILE][TILE];
    __shared__ float columns[TILE][TILE + PAD];
    const unsigned x = threadIdx.x, y = threadIdx.y;
    const unsigned row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;

    float total = 0.0f;
    for (unsigned start = 0; start < k; start += TILE) {
        rows[y][x] = 0.0f;
        columns[x][y] = 0.0f;
        if (row < m && start + x < k) rows[y][x] = AT(A, row, start + x, k);
        if (start + y < k && col < n) columns[x][y] = AT(B, start + y, col, n);
        __syncthreads();
        for (unsigned i = 0; i < TILE; ++i) total += rows[y][i] * columns[x][i];
        __syncthreads();
    }
    if (row < m && col < n) AT(C, row, col, n) = total;
}
