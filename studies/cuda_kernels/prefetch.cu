// Register tiles that, with PREFETCH, load the next tiles into registers while they multiply the present ones.
template <int ROWS, int COLS, int THREADS>
struct Share {  // a thread's part of a tile, on its way to shared memory
    static_assert(ROWS * COLS % THREADS == 0, "threads load equal shares");
    static constexpr int COUNT = ROWS * COLS / THREADS;
    float values[COUNT];

    __device__ void load(const float *matrix, int top, int left, int rows, int cols) {
#pragma unroll
        for (int j = 0; j < COUNT; ++j) {
            const unsigned at = j * THREADS + threadIdx.x;
            const int row = top + at / COLS, col = left + at % COLS;
            values[j] = row < rows && col < cols ? matrix[row * cols + col] : 0.0f;
        }
    }

    __device__ void store(float *tile) const {
#pragma unroll
        for (int j = 0; j < COUNT; ++j) tile[j * THREADS + threadIdx.x] = values[j];
    }
};

template <int BM, int BN, int BK, int TM, int TN, bool PREFETCH>
__global__ void __launch_bounds__(BM * BN / (TM * TN))
prefetch(const float *__restrict__ A, const float *__restrict__ B, float *__restrict__ C, int m, int n, int k) {
    constexpr int TALL = BM / TM, WIDE = BN / TN;  // the block, in threads
    __shared__ float tileA[BM * BK];
    __shared__ float tileB[BK * BN];
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;
    const int y = threadIdx.x / WIDE, x = threadIdx.x % WIDE;

    Share<BM, BK, TALL * WIDE> shareA;
    Share<BK, BN, TALL * WIDE> shareB;
    if (PREFETCH) {
        shareA.load(A, top, 0, m, k);
        shareB.load(B, 0, left, k, n);
    }
    float sums[TM][TN] = {};
    for (int start = 0; start < k; start += BK) {
        if (!PREFETCH) {
            shareA.load(A, top, start, m, k);
            shareB.load(B, start, left, k, n);
        }
        shareA.store(tileA);
        shareB.store(tileB);
        __syncthreads();
        if (PREFETCH && start + BK < k) {
            shareA.load(A, top, start + BK, m, k);
            shareB.load(B, start + BK, left, k, n);
        }
#pragma unroll
        for (int i = 0; i < BK; ++i)
#pragma unroll
            for (int r = 0; r < TM; ++r)
#pragma unroll
                for (int c = 0; c < TN; ++c)
                    sums[r][c] += tileA[(y + r * TALL) * BK + i] * tileB[i * BN + x + c * WIDE];
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < TM; ++r) {
#pragma unroll
        for (int c = 0; c < TN; ++c) {
            const int row = top + y + r * TALL, col = left + x + c * WIDE;
            if (row < m && col < n) C[row * n + col] = sums[r][c];
        }
    }
}
