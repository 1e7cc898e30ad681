// Square tiles summed in a double, of products that are taken as floats or as doubles.
#include <cooperative_groups.h>

template <int TILE, typename Product>
__global__ void doubles(size_t m, size_t n, size_t k, const float *A, const float *B, float *C) {
    __shared__ float tileA[TILE][TILE], tileB[TILE][TILE];
    const cooperative_groups::thread_block block = cooperative_groups::this_thread_block();
    const unsigned x = block.thread_index().x, y = block.thread_index().y;
    const size_t row = block.group_index().y * TILE + y, col = block.group_index().x * TILE + x;

    double total = 0.0;
    for (size_t start = 0; start < k; start += TILE) {
        tileA[y][x] = row < m && start + x < k ? A[row * k + start + x] : 0.0f;
        tileB[y][x] = start + y < k && col < n ? B[(start + y) * n + col] : 0.0f;
        block.sync();
        for (int i = 0; i < TILE; ++i) total += static_cast<Product>(tileA[y][i]) * tileB[i][x];
        block.sync();
    }
    if (row < m && col < n) C[row * n + col] = static_cast<float>(total);
}
