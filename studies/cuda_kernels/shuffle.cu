// A warp loads 32 values of each of its ROWS rows of A, and passes them round by shuffles.
#define ALL_LANES 0xffffffffu

template <int ROWS>
__global__ void shuffle(const float *__restrict__ a, const float *__restrict__ b, float *c, int m, int n, int k) {
    const int lane = threadIdx.x;
    const int top = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS, col = blockIdx.x * 32 + lane;

    float sums[ROWS] = {};
    for (int start = 0; start < k; start += 32) {
        float mine[ROWS];
        for (int r = 0; r < ROWS; ++r)
            mine[r] = top + r < m && start + lane < k ? a[(top + r) * k + start + lane] : 0.0f;
#pragma unroll 8
        for (int i = 0; i < 32; ++i) {
            const float factor = start + i < k && col < n ? b[(start + i) * n + col] : 0.0f;
            for (int r = 0; r < ROWS; ++r) sums[r] += __shfl_sync(ALL_LANES, mine[r], i) * factor;
        }
    }
    for (int r = 0; r < ROWS; ++r)
        if (top + r < m && col < n) c[(top + r) * n + col] = sums[r];
}
