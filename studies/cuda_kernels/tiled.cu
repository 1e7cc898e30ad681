// The textbook kernel: square tiles of A and B in shared memory, and a thread for each cell.
template <int TILE>
__global__ void tiled(const float *A, const float *B, float *C, int M, int N, int K) {
    __shared__ float tileA[TILE][TILE];
    __shared__ float tileB[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;

    float total = 0.0f;
    for (int start = 0; start < K; start += TILE) {
        tileA[y][x] = (row < M && start + x < K) ? A[row * K + start + x] : 0.0f;
        tileB[y][x] = (start + y < K && col < N) ? B[(start + y) * N + col] : 0.0f;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) total += tileA[y][i] * tileB[i][x];
        __syncthreads();
    }
    if (row < M && col < N) C[row * N + col] = total;
}
