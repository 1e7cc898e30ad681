// The blocks along z share the reduction, and add their parts atomically to a C that starts as zeros.
template <int CELLS>
__global__ void split(const float *A, const float *B, float *C, int M, int N, int K, float alpha) {
    __shared__ float tileA[16 * CELLS][16];
    __shared__ float tileB[16][16 * CELLS];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * 16 * CELLS + y, col = blockIdx.x * 16 * CELLS + x;
    const int length = (K + gridDim.z - 1) / gridDim.z;
    const int begin = blockIdx.z * length, end = min(begin + length, K);

    float sums[CELLS][CELLS] = {};
    for (int start = begin; start < end; start += 16) {
        for (int j = 0; j < 16 * CELLS; j += 16) {
            tileA[y + j][x] = row + j < M && start + x < end ? A[(row + j) * K + start + x] : 0.0f;
            tileB[y][x + j] = start + y < end && col + j < N ? B[(start + y) * N + col + j] : 0.0f;
        }
        __syncthreads();
        for (int i = 0; i < 16; ++i)
            for (int r = 0; r < CELLS; ++r)
                for (int c = 0; c < CELLS; ++c) sums[r][c] += tileA[y + 16 * r][i] * tileB[i][x + 16 * c];
        __syncthreads();
    }
    for (int r = 0; r < CELLS; ++r)
        for (int c = 0; c < CELLS; ++c)
            if (row + 16 * r < M && col + 16 * c < N)
                atomicAdd(&C[(row + 16 * r) * N + col + 16 * c], alpha * sums[r][c]);
}
