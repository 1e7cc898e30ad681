// A ring of STAGES pairs of tiles in dynamic shared memory, filled by asynchronous copies of 16 bytes.
#include <cuda_pipeline.h>

template <int ROWS, int COLS>
__device__ __forceinline__ void copy_tile(float *tile, const float *corner, int width) {
    static_assert(ROWS * COLS % 1024 == 0, "256 threads copy equal shares");
#pragma unroll
    for (int first = 0; first < ROWS * COLS; first += 1024) {
        const unsigned at = first + 4 * threadIdx.x;
        __pipeline_memcpy_async(tile + at, corner + at / COLS * width + at % COLS, sizeof(float4));
    }
}

template <int SIDE, int DEPTH, int STAGES>
__global__ void __launch_bounds__(256)
ring(int m, int n, int k, const float *__restrict__ a, const float *__restrict__ b, float *__restrict__ c) {
    constexpr int CELLS = SIDE / 16, TILE = SIDE * DEPTH;
    extern __shared__ __align__(16) float stages[];  // each is a tile of a, then a tile of b
    const int y = threadIdx.x / 16, x = threadIdx.x % 16 * 4, steps = k / DEPTH;
    a += blockIdx.y * SIDE * k;
    b += blockIdx.x * SIDE;
    c += (blockIdx.y * SIDE + y) * n + blockIdx.x * SIDE + x;

    auto request = [&](int step) {
        if (step < steps) {
            float *stage = stages + step % STAGES * 2 * TILE;
            copy_tile<SIDE, DEPTH>(stage, a + step * DEPTH, k);
            copy_tile<DEPTH, SIDE>(stage + TILE, b + step * DEPTH * n, n);
        }
        __pipeline_commit();  // even an empty group, so that the count to wait for stays the same
    };

    for (int step = 0; step < STAGES - 1; ++step) request(step);
    float sums[CELLS][CELLS] = {};
    for (int step = 0; step < steps; ++step) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();  // this step's tiles have arrived, and the last step's are free
        request(step + STAGES - 1);
        const float *tile_a = stages + step % STAGES * 2 * TILE, *tile_b = tile_a + TILE;
#pragma unroll
        for (int i = 0; i < DEPTH; ++i)
#pragma unroll
            for (int r = 0; r < CELLS; ++r)
#pragma unroll
                for (int j = 0; j < CELLS; ++j)
                    sums[r][j] += tile_a[(y + 16 * r) * DEPTH + i] * tile_b[i * SIDE + x + j / 4 * 64 + j % 4];
    }
#pragma unroll
    for (int r = 0; r < CELLS; ++r)
#pragma unroll
        for (int j = 0; j < CELLS; ++j) c[16 * r * n + j / 4 * 64 + j % 4] = sums[r][j];
}
