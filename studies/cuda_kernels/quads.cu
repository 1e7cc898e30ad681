// No shared memory: a thread reads float4s of both operands through the cache, for ROWS x 4 cells.
__device__ inline void add_scaled(float4 &sum, float scale, const float4 &v) {
    sum.x += scale * v.x;
    sum.y += scale * v.y;
    sum.z += scale * v.z;
    sum.w += scale * v.w;
}

template <int ROWS>
__global__ void quads(const float *__restrict__ A, const float *__restrict__ B, float *__restrict__ C, unsigned M,
                      unsigned N, unsigned K) {
    const unsigned quad = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned first = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS;
    const unsigned n4 = N / 4, k4 = K / 4;
    if (first >= M || quad >= n4) return;
    const float4 *A4 = reinterpret_cast<const float4 *>(A) + first * k4;
    const float4 *B4 = reinterpret_cast<const float4 *>(B) + quad;

    float4 acc[ROWS] = {};
    for (unsigned q = 0; q < k4; q++, B4 += 4 * n4) {
        const float4 b0 = B4[0], b1 = B4[n4], b2 = B4[2 * n4], b3 = B4[3 * n4];
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const float4 a = A4[r * k4 + q];
            add_scaled(acc[r], a.x, b0);
            add_scaled(acc[r], a.y, b1);
            add_scaled(acc[r], a.z, b2);
            add_scaled(acc[r], a.w, b3);
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) reinterpret_cast<float4 *>(C)[(first + r) * n4 + quad] = acc[r];
}
