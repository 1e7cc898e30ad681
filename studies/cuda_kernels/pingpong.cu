// Two named buffers take turns in a loop of two halves, and a flat grid walks down bands of eight tiles.
template <int H, int W, int D>
struct __align__(16) Buffer {
    float a[D][H + 4];
    float b[D][W];

    __device__ __forceinline__ void fill(const float *__restrict__ A, const float *__restrict__ B, int row0,
                                         int col0, int k0, int M, int N, int K) {
#pragma unroll
        for (unsigned pass = 0; pass < H * D / 256; pass++) {
            const unsigned e = 256 * pass + threadIdx.x;
            const int row = row0 + e / D, p = k0 + e % D;
            a[e % D][e / D] = row < M && p < K ? A[row * K + p] : 0.0f;
        }
#pragma unroll
        for (unsigned pass = 0; pass < D * W / 256; pass++) {
            const unsigned e = 256 * pass + threadIdx.x;
            const int p = k0 + e / W, col = col0 + e % W;
            b[e / W][e % W] = p < K && col < N ? B[p * N + col] : 0.0f;
        }
    }

    __device__ __forceinline__ void multiply(float (&acc)[H / 8][W / 32], int warp, int lane) const {
#pragma unroll
        for (int p = 0; p < D; p++)
#pragma unroll
            for (int j = 0; j < W / 32; j++)
#pragma unroll
                for (int i = 0; i < H / 8; i++) acc[i][j] += a[p][warp * (H / 8) + i] * b[p][32 * j + lane];
    }
};

template <int H, int W, int D>
__global__ void __launch_bounds__(256)
pingpong(int M, int N, int K, float alpha, const float *__restrict__ A, const float *__restrict__ B, float beta,
         float *__restrict__ C) {
    __shared__ Buffer<H, W, D> ping, pong;
    const int down = (M + H - 1) / H, across = (N + W - 1) / W;
    const int band = blockIdx.x / (8 * across), within = blockIdx.x % (8 * across);
    const int height = min(8, down - 8 * band);
    const int row0 = (8 * band + within % height) * H, col0 = within / height * W;
    const int warp = threadIdx.x >> 5, lane = threadIdx.x & 31;

    float acc[H / 8][W / 32] = {};
    ping.fill(A, B, row0, col0, 0, M, N, K);
    for (int k0 = 0; k0 < K; k0 += 2 * D) {
        __syncthreads();
        pong.fill(A, B, row0, col0, k0 + D, M, N, K);
        ping.multiply(acc, warp, lane);
        __syncthreads();
        ping.fill(A, B, row0, col0, k0 + 2 * D, M, N, K);
        pong.multiply(acc, warp, lane);
    }
#pragma unroll
    for (int i = 0; i < H / 8; i++) {
#pragma unroll
        for (int j = 0; j < W / 32; j++) {
            const int row = row0 + warp * (H / 8) + i, col = col0 + 32 * j + lane;
            if (row < M && col < N) C[row * N + col] = alpha * acc[i][j] + beta * C[row * N + col];
        }
    }
}
