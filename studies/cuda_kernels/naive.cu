// A thread for each cell, with x running down the rows, so that a warp's accesses are far apart.
__global__ void naive(int M, int N, int K, float alpha, const float *A, const float *B, float beta, float *C) {
    const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= M || col >= N) return;

    float total = 0.0f;
    for (int i = 0; i < K; ++i) total += A[row * K + i] * B[i * N + col];
    C[row * N + col] = alpha * total + beta * C[row * N + col];
}
