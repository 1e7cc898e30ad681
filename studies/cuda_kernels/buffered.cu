// Two pairs of tiles in shared memory: one is filled while the other is multiplied, with one barrier a step.
template <int BM, int BN, int BK, int TM, int TN, int RESIDENT>
__global__ void __launch_bounds__(BM * BN / (TM * TN), RESIDENT)
buffered(const float *__restrict__ A, const float *__restrict__ B, float *__restrict__ C, int M, int N, int K) {
    constexpr int TALL = BM / TM, WIDE = BN / TN, THREADS = TALL * WIDE;
    constexpr int A_ROWS = 4 * THREADS / BK, B_ROWS = 4 * THREADS / BN;  // loaded by the block at once
    static_assert(BM % A_ROWS == 0 && BK % B_ROWS == 0, "threads load equal shares");
    __shared__ __align__(16) float tilesA[2][BK][BM + 4];
    __shared__ __align__(16) float tilesB[2][BK][BN];

    const int y = threadIdx.x / WIDE * 4, x = threadIdx.x % WIDE * 4;
    const int aRow = threadIdx.x / (BK / 4), aCol = threadIdx.x % (BK / 4) * 4;
    const int bRow = threadIdx.x / (BN / 4), bCol = threadIdx.x % (BN / 4) * 4;
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;

    float4 nextA[BM / A_ROWS], nextB[BK / B_ROWS];
    auto load = [&](int start) {
        for (int j = 0; j < BM / A_ROWS; ++j)
            nextA[j] = *(const float4 *)&A[(top + aRow + j * A_ROWS) * K + start + aCol];
        for (int j = 0; j < BK / B_ROWS; ++j)
            nextB[j] = *(const float4 *)&B[(start + bRow + j * B_ROWS) * N + left + bCol];
    };
    auto store = [&](int buffer) {
        for (int j = 0; j < BM / A_ROWS; ++j) {
            tilesA[buffer][aCol][aRow + j * A_ROWS] = nextA[j].x;
            tilesA[buffer][aCol + 1][aRow + j * A_ROWS] = nextA[j].y;
            tilesA[buffer][aCol + 2][aRow + j * A_ROWS] = nextA[j].z;
            tilesA[buffer][aCol + 3][aRow + j * A_ROWS] = nextA[j].w;
        }
        for (int j = 0; j < BK / B_ROWS; ++j) *(float4 *)&tilesB[buffer][bRow + j * B_ROWS][bCol] = nextB[j];
    };

    load(0);
    store(0);
    __syncthreads();
    float sums[TM][TN] = {};
    for (int start = 0, now = 0; start < K; start += BK, now ^= 1) {
        const bool more = start + BK < K;
        if (more) load(start + BK);
#pragma unroll
        for (int i = 0; i < BK; ++i) {
            __align__(16) float a[TM], b[TN];
#pragma unroll
            for (int r = 0; r < TM; r += 4) *(float4 *)&a[r] = *(float4 *)&tilesA[now][i][y + r * TALL];
#pragma unroll
            for (int c = 0; c < TN; c += 4) *(float4 *)&b[c] = *(float4 *)&tilesB[now][i][x + c * WIDE];
#pragma unroll
            for (int r = 0; r < TM; ++r)
#pragma unroll
                for (int c = 0; c < TN; ++c) sums[r][c] += a[r] * b[c];
        }
        if (more) store(now ^ 1);
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < TM; ++r)
#pragma unroll
        for (int c = 0; c < TN; c += 4)
            *(float4 *)&C[(top + y + r / 4 * 4 * TALL + r % 4) * N + left + x + c * WIDE] =
                make_float4(sums[r][c], sums[r][c + 1], sums[r][c + 2], sums[r][c + 3]);
}
