// No shared memory: float2s of both operands, for 2 x 2 cells. With DOWN, x runs down the rows.
template <bool DOWN>
__global__ void couples(const float *A, const float *B, float *C, int M, int N, int K) {
    const int x = 2 * (blockIdx.x * blockDim.x + threadIdx.x), y = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
    const int i = DOWN ? x : y, j = DOWN ? y : x;
    if (i >= M || j >= N) return;
    float2 upper = make_float2(0.f, 0.f), lower = upper;
    for (int p = 0; p < K; p += 2) {
        const float2 a0 = __ldg((const float2 *)(A + i * K + p)), a1 = __ldg((const float2 *)(A + (i + 1) * K + p));
        const float2 b0 = __ldg((const float2 *)(B + p * N + j)), b1 = __ldg((const float2 *)(B + (p + 1) * N + j));
        upper.x += a0.x * b0.x + a0.y * b1.x;
        upper.y += a0.x * b0.y + a0.y * b1.y;
        lower.x += a1.x * b0.x + a1.y * b1.x;
        lower.y += a1.x * b0.y + a1.y * b1.y;
    }
    *(float2 *)(C + i * N + j) = upper;
    *(float2 *)(C + (i + 1) * N + j) = lower;
}
