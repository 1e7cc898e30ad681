// Only A is staged. Each thread streams its own float4s of B from global memory, for ROWS x 4 cells.
#define CHUNK 32

template <int ROWS, int THREADS>
__global__ void streamed(const float *__restrict__ A, const float *__restrict__ B, float *__restrict__ C, int M, int N,
                         int K) {
    __shared__ float4 slab[ROWS][CHUNK / 4];
    const int top = blockIdx.y * ROWS, col = 4 * (blockIdx.x * THREADS + threadIdx.x);
    float4 out[ROWS];
    for (int r = 0; r < ROWS; r++) out[r] = make_float4(0, 0, 0, 0);

    for (int base = 0; base < K; base += CHUNK) {
        for (int e = threadIdx.x; e < ROWS * CHUNK / 4; e += THREADS)
            slab[e / 8][e % 8] = *reinterpret_cast<const float4 *>(A + (top + e / 8) * K + base + 4 * (e % 8));
        __syncthreads();
#pragma unroll 8
        for (int p = 0; p < CHUNK; p++) {
            const float4 b = *reinterpret_cast<const float4 *>(B + (base + p) * N + col);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const float a = reinterpret_cast<const float *>(slab[r])[p];
                out[r].x += a * b.x, out[r].y += a * b.y, out[r].z += a * b.z, out[r].w += a * b.w;
            }
        }
        __syncthreads();
    }
    for (int r = 0; r < ROWS; r++) *reinterpret_cast<float4 *>(C + (top + r) * N + col) = out[r];
}
