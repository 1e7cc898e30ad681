// Tiles copied a float at a time by inline cp.async, which fills in zeros beyond the edges.
__device__ __forceinline__ void copy_or_zero(float *to, const float *matrix, int row, int col, int rows, int cols) {
    const bool inside = row < rows && col < cols;
    const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared(to));
    const float *from = inside ? matrix + row * cols + col : matrix;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(inside ? 4 : 0)
                 : "memory");
}

template <int CELLS, int STAGES>
__global__ void __launch_bounds__(256) copies(const float *A, const float *B, float *C, int M, int N, int K) {
    __shared__ float tilesA[STAGES][16 * CELLS][16];
    __shared__ float tilesB[STAGES][16][16 * CELLS];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * 16 * CELLS + y, col = blockIdx.x * 16 * CELLS + x;
    const int steps = (K + 15) / 16;

    float sums[CELLS][CELLS] = {};
    for (int ahead = 0; ahead < steps + STAGES - 1; ++ahead) {
        if (ahead < steps) {
#pragma unroll
            for (int j = 0; j < 16 * CELLS; j += 16) {
                copy_or_zero(&tilesA[ahead % STAGES][y + j][x], A, row + j, 16 * ahead + x, M, K);
                copy_or_zero(&tilesB[ahead % STAGES][y][x + j], B, 16 * ahead + y, col + j, K, N);
            }
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
        if (ahead < STAGES - 1) continue;

        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 1) : "memory");
        __syncthreads();
        const int oldest = (ahead + 1) % STAGES;
#pragma unroll
        for (int i = 0; i < 16; ++i)
            for (int r = 0; r < CELLS; ++r)
                for (int c = 0; c < CELLS; ++c)
                    sums[r][c] += tilesA[oldest][y + 16 * r][i] * tilesB[oldest][i][x + 16 * c];
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < CELLS; ++r)
#pragma unroll
        for (int c = 0; c < CELLS; ++c)
            if (row + 16 * r < M && col + 16 * c < N) C[(row + 16 * r) * N + col + 16 * c] = sums[r][c];
}
