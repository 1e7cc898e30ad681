// No shared memory: a thread keeps one value of B for ROWS cells, one above the other.
template <int ROWS>
__global__ void stack(const float *A, const float *B, float *C, int M, int N, int K) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int top = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS;
    if (col >= N || top >= M) return;
    float sums[ROWS] = {0.0f};
    for (int i = 0; i < K; i++) {
        float b = B[i * N + col];
#pragma unroll
        for (int r = 0; r < ROWS; r++) sums[r] += A[min(top + r, M - 1) * K + i] * b;
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        if (top + r < M) C[(top + r) * N + col] = sums[r];
}
