// A block keeps a piece of two rows of A in shared memory. Each thread makes a float4 of both rows of C.
template <int THREADS, int CHUNK>
__global__ void rows(int M, int N, int K, const float *A, const float *B, float *C) {
    __shared__ float2 pair[CHUNK];
    const int row = 2 * blockIdx.y, col = (blockIdx.x * THREADS + threadIdx.x) * 4;
    float4 u = {0, 0, 0, 0}, v = {0, 0, 0, 0};
    for (int from = 0; from < K; from += CHUNK) {
        const int count = min(CHUNK, K - from);
        for (int i = threadIdx.x; i < count; i += THREADS)
            pair[i] = make_float2(A[row * K + from + i], A[(row + 1) * K + from + i]);
        __syncthreads();
        if (col < N)
            for (int i = 0; i < count; i++) {
                const float4 b = *(const float4 *)&B[(from + i) * N + col];
                const float2 a = pair[i];
                u.x += a.x * b.x; u.y += a.x * b.y; u.z += a.x * b.z; u.w += a.x * b.w;
                v.x += a.y * b.x; v.y += a.y * b.y; v.z += a.y * b.z; v.w += a.y * b.w;
            }
        __syncthreads();
    }
    if (col < N) {
        *(float4 *)&C[row * N + col] = u;
        *(float4 *)&C[(row + 1) * N + col] = v;
    }
}
