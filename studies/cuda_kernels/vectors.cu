// Register tiles fed by float4 loads, with A transposed in shared memory so that it too is read in fours.
#define FOUR(value) (*reinterpret_cast<float4 *>(&(value)))

template <int BM, int BN, int BK, int TM, int TN>
__global__ void __launch_bounds__(BM * BN / (TM * TN))
vectors(int M, int N, int K, float alpha, float *A, float *B, float beta, float *C) {
    constexpr int THREADS = BM * BN / (TM * TN);
    static_assert(BM * BK % (4 * THREADS) == 0 && BK * BN % (4 * THREADS) == 0, "threads load equal shares");
    __shared__ __align__(16) float tileA[BK][BM];
    __shared__ __align__(16) float tileB[BK][BN];
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;
    const int y = threadIdx.x / (BN / TN) * TM, x = threadIdx.x % (BN / TN) * TN;

    float sums[TM][TN] = {};
    for (int start = 0; start < K; start += BK) {
        for (int first = 0; first < BM * BK; first += 4 * THREADS) {
            const int at = first + 4 * threadIdx.x, r = at / BK, i = at % BK;
            const float4 four = FOUR(A[(top + r) * K + start + i]);
            tileA[i][r] = four.x;
            tileA[i + 1][r] = four.y;
            tileA[i + 2][r] = four.z;
            tileA[i + 3][r] = four.w;
        }
        for (int first = 0; first < BK * BN; first += 4 * THREADS) {
            const int at = first + 4 * threadIdx.x, i = at / BN, c = at % BN;
            FOUR(tileB[i][c]) = FOUR(B[(start + i) * N + left + c]);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < BK; ++i)
            for (int r = 0; r < TM; ++r)
                for (int c = 0; c < TN; ++c) sums[r][c] += tileA[i][y + r] * tileB[i][x + c];
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < TM; ++r) {
#pragma unroll
        for (int c = 0; c < TN; c += 4) {
            const int at = (top + y + r) * N + left + x + c;
            const float4 old = FOUR(C[at]);
            FOUR(C[at]) = make_float4(alpha * sums[r][c] + beta * old.x, alpha * sums[r][c + 1] + beta * old.y,
                                      alpha * sums[r][c + 2] + beta * old.z, alpha * sums[r][c + 3] + beta * old.w);
        }
    }
}
