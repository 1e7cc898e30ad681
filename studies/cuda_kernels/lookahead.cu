// Prefetches twice: the next slices from global memory as float2s, and the next fragments from shared memory.
template <int SIDE, int T>
__global__ void __launch_bounds__((SIDE / T) * (SIDE / T))
lookahead(const float *A, const float *B, float *C, const size_t M, const size_t N, const size_t K) {
    constexpr int DIM = SIDE / T, DEPTH = 8, PAIRS = SIDE * DEPTH / (2 * DIM * DIM);
    static_assert(PAIRS >= 1, "every thread loads a pair");
    __shared__ float sA[DEPTH][SIDE + 2];
    __shared__ float2 sB[DEPTH][SIDE / 2];
    const int tx = threadIdx.x, ty = threadIdx.y, id = ty * DIM + tx;
    const size_t row0 = blockIdx.y * SIDE, col0 = blockIdx.x * SIDE;

    float acc[T][T] = {};
    float2 aheadA[PAIRS], aheadB[PAIRS];
    // The first round only loads, and the last only multiplies.
    for (size_t k0 = 0; k0 <= K; k0 += DEPTH) {
        if (k0 < K) {
#pragma unroll
            for (int p = 0; p < PAIRS; p++) {
                const unsigned e = 2 * (p * DIM * DIM + id);
                aheadA[p] = *(const float2 *)&A[(row0 + e / DEPTH) * K + k0 + e % DEPTH];
                aheadB[p] = *(const float2 *)&B[(k0 + e / SIDE) * N + col0 + e % SIDE];
            }
        }
        if (k0 > 0) {
            float fragA[2][T];
            float2 fragB[2][T / 2];
#pragma unroll
            for (int d = 0; d <= DEPTH; d++) {
                if (d < DEPTH) {
                    for (int i = 0; i < T; i++) fragA[d & 1][i] = sA[d][ty * T + i];
                    for (int j = 0; j < T / 2; j++) fragB[d & 1][j] = sB[d][j * DIM + tx];
                }
                if (d > 0) {
                    for (int j = 0; j < T / 2; j++) {
                        for (int i = 0; i < T; i++) {
                            acc[i][2 * j] += fragA[~d & 1][i] * fragB[~d & 1][j].x;
                            acc[i][2 * j + 1] += fragA[~d & 1][i] * fragB[~d & 1][j].y;
                        }
                    }
                }
            }
        }
        __syncthreads();
#pragma unroll
        for (int p = 0; p < PAIRS; p++) {
            const unsigned e = 2 * (p * DIM * DIM + id);
            sA[e % DEPTH][e / DEPTH] = aheadA[p].x;
            sA[e % DEPTH + 1][e / DEPTH] = aheadA[p].y;
            sB[e / SIDE][e % SIDE / 2] = aheadB[p];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < T; i++)
#pragma unroll
        for (int j = 0; j < T / 2; j++)
            *(float2 *)&C[(row0 + ty * T + i) * N + col0 + 2 * (j * DIM + tx)] =
                make_float2(acc[i][2 * j], acc[i][2 * j + 1]);
}
