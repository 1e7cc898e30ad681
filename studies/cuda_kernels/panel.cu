// Only a panel of A is shared: a thread owns a column of the block's cells, and reads B into registers.
template <int HEIGHT, int DEPTH, int THREADS>
__global__ void __launch_bounds__(THREADS)
panel(const float *a, const float *b, float *c, int m, int n, int k, float alpha, float beta) {
    __shared__ float slab[HEIGHT][DEPTH];
    const int first = blockIdx.y * HEIGHT, col = blockIdx.x * THREADS + threadIdx.x;
    const int mine = min(col, n - 1);  // a thread beyond the edge repeats the last column

    float acc[HEIGHT] = {};
    for (int k0 = 0; k0 < k; k0 += DEPTH) {
        const int p = threadIdx.x % DEPTH;
        for (int r = threadIdx.x / DEPTH; r < HEIGHT; r += THREADS / DEPTH)
            slab[r][p] = k0 + p < k ? a[min(first + r, m - 1) * k + k0 + p] : 0.0f;
        float column[DEPTH];
#pragma unroll
        for (int q = 0; q < DEPTH; q++) column[q] = k0 + q < k ? b[(k0 + q) * n + mine] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int r = 0; r < HEIGHT; r++)
#pragma unroll
            for (int q = 0; q < DEPTH; q++) acc[r] += slab[r][q] * column[q];
        __syncthreads();
    }
    if (col >= n) return;
#pragma unroll
    for (int r = 0; r < HEIGHT; r++) {
        if (first + r < m) {
            float &out = c[(first + r) * n + col];
            out = alpha * acc[r] + beta * out;
        }
    }
}
