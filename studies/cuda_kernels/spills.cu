// More cells a thread than its registers hold, once RESIDENT blocks of TALL x 16 threads must share an SM.
template <int TALL, int CELLS, int RESIDENT>
__global__ void __launch_bounds__(TALL * 16, RESIDENT)
spills(const float *A, const float *B, float *C, int M, int N, int K) {
    constexpr int BM = TALL * CELLS, BN = 16 * CELLS, BK = 8;
    __shared__ float tileA[BK][BM + 4];
    __shared__ float tileB[BK][BN];
    const int x = threadIdx.x, y = threadIdx.y, thread = y * 16 + x;
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;

    float sums[CELLS][CELLS] = {};
    for (int start = 0; start < K; start += BK) {
        for (int at = thread; at < BM * BK; at += TALL * 16) {
            const int row = top + at / BK, i = start + at % BK;
            tileA[at % BK][at / BK] = row < M && i < K ? A[row * K + i] : 0.0f;
        }
        for (int at = thread; at < BK * BN; at += TALL * 16) {
            const int i = start + at / BN, col = left + at % BN;
            tileB[at / BN][at % BN] = i < K && col < N ? B[i * N + col] : 0.0f;
        }
        __syncthreads();
#pragma unroll 1
        for (int i = 0; i < BK; ++i)
#pragma unroll
            for (int r = 0; r < CELLS; ++r)
#pragma unroll
                for (int c = 0; c < CELLS; ++c) sums[r][c] += tileA[i][y * CELLS + r] * tileB[i][x + 16 * c];
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < CELLS; ++r) {
#pragma unroll
        for (int c = 0; c < CELLS; ++c) {
            const int row = top + y * CELLS + r, col = left + x + 16 * c;
            if (row < M && col < N) C[row * N + col] = sums[r][c];
        }
    }
}
