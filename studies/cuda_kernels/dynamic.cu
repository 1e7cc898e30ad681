// Square tiles in dynamic shared memory, as wide as the block that the kernel is launched with.
__global__ void dynamic_tiles(const float *a, const float *b, float *c, size_t m, size_t n, size_t k) {
    extern __shared__ float tiles[];
    const int side = blockDim.x, x = threadIdx.x, y = threadIdx.y;
    float *tile_a = tiles, *tile_b = tiles + side * side;
    const size_t row = blockIdx.y * side + y, col = blockIdx.x * side + x;

    float total = 0.0f;
    for (size_t step = 0; step < (k + side - 1) / side; ++step) {
        const size_t start = step * side;
        tile_a[y * side + x] = row < m && start + x < k ? a[row * k + start + x] : 0.0f;
        tile_b[y * side + x] = start + y < k && col < n ? b[(start + y) * n + col] : 0.0f;
        __syncthreads();
        for (int i = 0; i < side; ++i) total += tile_a[y * side + i] * tile_b[i * side + x];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = total;
}
