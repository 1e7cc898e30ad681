// A thread's 8 x 8 cells are four squares, one in each quarter of the tile. All traffic is in float4s.
#define QUAD(x) (reinterpret_cast<float4 *>(&(x))[0])

template <int BM, int BN, int BK>
__global__ void corners(float *a, float *b, float *c, const int M, const int N, const int K) {
    const int THREADS = BM * BN / 64, tx = threadIdx.x, ty = threadIdx.y, tid = ty * (BN / 8) + tx;
    __shared__ __align__(16) float s_a[BK][BM + 4], s_b[BK][BN];
    __align__(16) float r_a[8], r_b[8], r_c[8][8] = {};
    a += blockIdx.y * BM * K;
    b += blockIdx.x * BN;
    c += blockIdx.y * BM * N + blockIdx.x * BN;

    for (int bk = 0; bk < K; bk += BK) {
#pragma unroll
        for (int at = 0; at < BM * BK; at += 4 * THREADS) {
            const int m = (at + 4 * tid) / BK, k = (at + 4 * tid) % BK;
            const float4 v = QUAD(a[m * K + bk + k]);
            s_a[k][m] = v.x, s_a[k + 1][m] = v.y, s_a[k + 2][m] = v.z, s_a[k + 3][m] = v.w;
        }
#pragma unroll
        for (int at = 0; at < BN * BK; at += 4 * THREADS) {
            const int k = (at + 4 * tid) / BN, n = (at + 4 * tid) % BN;
            QUAD(s_b[k][n]) = QUAD(b[(bk + k) * N + n]);
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < BK; k++) {
            QUAD(r_a[0]) = QUAD(s_a[k][4 * ty]);
            QUAD(r_a[4]) = QUAD(s_a[k][4 * ty + BM / 2]);
            QUAD(r_b[0]) = QUAD(s_b[k][4 * tx]);
            QUAD(r_b[4]) = QUAD(s_b[k][4 * tx + BN / 2]);
#pragma unroll
            for (int i = 0; i < 64; i++) r_c[i / 8][i % 8] += r_a[i / 8] * r_b[i % 8];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int m = i / 4 * (BM / 2) + 4 * ty + i % 4;
        QUAD(c[m * N + 4 * tx]) = QUAD(r_c[i][0]);
        QUAD(c[m * N + 4 * tx + BN / 2]) = QUAD(r_c[i][4]);
    }
}
