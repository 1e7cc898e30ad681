// A team of LANES threads shares the dot product of one cell, and adds its parts in a butterfly.
template <int LANES>
__global__ void teams(long m, long n, long k, const float *a, const float *b, float *c) {
    const long row = blockIdx.y, col = blockIdx.x * blockDim.y + threadIdx.y;
    float part = 0.0f;
    if (row < m && col < n) {
        long i = threadIdx.x;
        while (i < k) {
            part += __ldg(a + row * k + i) * __ldg(b + i * n + col);
            i += LANES;
        }
    }
    for (int distance = 1; distance < LANES; distance *= 2) part += __shfl_xor_sync(~0u, part, distance);
    if (threadIdx.x == 0 && row < m && col < n) c[row * n + col] = part;
}
