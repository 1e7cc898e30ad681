// A thread keeps a strip of one column of C in registers, and uses each value of B for all of it.
template <int SIDE, int STRIP>
__global__ void __launch_bounds__(SIDE * SIDE / STRIP)
strips(int M, int N, int K, float alpha, const float *A, const float *B, float beta, float *C) {
    constexpr int DEPTH = SIDE / STRIP;  // so that a thread loads one value of each tile
    __shared__ float tileA[SIDE * DEPTH];
    __shared__ float tileB[DEPTH * SIDE];
    const int thread = threadIdx.x;
    const int x = thread % SIDE, y = thread / SIDE;

    A += (blockIdx.y * SIDE + thread / DEPTH) * K + thread % DEPTH;
    B += y * N + blockIdx.x * SIDE + x;
    C += (blockIdx.y * SIDE + y * STRIP) * N + blockIdx.x * SIDE + x;

    float sums[STRIP] = {};
    for (int left = K; left > 0; left -= DEPTH, A += DEPTH, B += DEPTH * N) {
        tileA[thread] = *A;
        tileB[thread] = *B;
        __syncthreads();
        for (int i = 0; i < DEPTH; ++i) {
            const float b = tileB[i * SIDE + x];
            for (int r = 0; r < STRIP; ++r) sums[r] += tileA[(y * STRIP + r) * DEPTH + i] * b;
        }
        __syncthreads();
    }
    for (int r = 0; r < STRIP; ++r) C[r * N] = alpha * sums[r] + beta * C[r * N];
}
