// A warp owns WM x WN of the block's tile, and its lanes stand 4 x 8 on patches of 4 x 4 cells.
__device__ __forceinline__ void read_four(float *to, const float *from) {
    const float4 four = *reinterpret_cast<const float4 *>(from);
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

template <int BM, int BN, int BK, int WM, int WN, int RESIDENT>
__global__ void __launch_bounds__(32 * (BM / WM) * (BN / WN), RESIDENT)
warps(const float *__restrict__ A, const float *__restrict__ B, float *__restrict__ C, const int M, const int N,
      const int K) {
    constexpr int THREADS = 32 * (BM / WM) * (BN / WN), TM = WM / 4, TN = WN / 8;
    constexpr int A_ROWS = 4 * THREADS / BK, B_ROWS = 4 * THREADS / BN;  // loaded by the block at once
    static_assert(BM % A_ROWS == 0 && BK % B_ROWS == 0, "threads load equal shares");
    __shared__ __align__(16) float tileA[BK][BM + 4];
    __shared__ __align__(16) float tileB[BK][BN];

    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / (BN / WN) * WM + lane / 8 * 4, x = warp % (BN / WN) * WN + lane % 8 * 4;
    const int aRow = threadIdx.x / (BK / 4), aCol = threadIdx.x % (BK / 4) * 4;
    const int bRow = threadIdx.x / (BN / 4), bCol = threadIdx.x % (BN / 4) * 4;
    A += (blockIdx.y * BM + aRow) * K + aCol;
    B += bRow * N + blockIdx.x * BN + bCol;
    C += (blockIdx.y * BM + y) * N + blockIdx.x * BN + x;

    float sums[TM][TN] = {};
    for (int start = 0; start < K; start += BK, A += BK, B += BK * N) {
#pragma unroll
        for (int r = 0; r < BM; r += A_ROWS) {
            float four[4];
            read_four(four, A + r * K);
#pragma unroll
            for (int j = 0; j < 4; ++j) tileA[aCol + j][aRow + r] = four[j];
        }
#pragma unroll
        for (int i = 0; i < BK; i += B_ROWS)
            *reinterpret_cast<float4 *>(&tileB[bRow + i][bCol]) = *reinterpret_cast<const float4 *>(B + i * N);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < BK; ++i) {
            float a[TM], b[TN];
#pragma unroll
            for (int r = 0; r < TM; r += 4) read_four(a + r, &tileA[i][y + 4 * r]);
#pragma unroll
            for (int c = 0; c < TN; c += 4) read_four(b + c, &tileB[i][x + 8 * c]);
#pragma unroll
            for (int r = 0; r < TM; ++r)
#pragma unroll
                for (int c = 0; c < TN; ++c) sums[r][c] += a[r] * b[c];
        }
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < TM; ++r)
#pragma unroll
        for (int c = 0; c < TN; c += 4)
            *reinterpret_cast<float4 *>(C + (r / 4 * 16 + r % 4) * N + 8 * c) =
                make_float4(sums[r][c], sums[r][c + 1], sums[r][c + 2], sums[r][c + 3]);
}
