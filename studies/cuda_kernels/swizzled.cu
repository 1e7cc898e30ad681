// Tiles of float4s, with A's permuted by XOR against bank conflicts. A flat grid visits the tiles in groups of rows.
template <int TILE, int PER, int GROUP>
__global__ void swizzled(const float4 *A, const float4 *B, float4 *C, int M, int N, int K) {
    constexpr int ACROSS = TILE / 4, THREADS = ACROSS * TILE / PER;
    __shared__ float4 As[TILE][8], Bs[32][ACROSS];
    const int tiles_n = N / TILE, group = blockIdx.x / (GROUP * tiles_n), inside = blockIdx.x % (GROUP * tiles_n);
    const int height = min(GROUP, M / TILE - group * GROUP);
    const int m0 = (group * GROUP + inside % height) * TILE, n0 = inside / height * ACROSS;
    const int tx = threadIdx.x % ACROSS, ty = threadIdx.x / ACROSS * PER;

    float4 c[PER] = {};
    for (int k0 = 0; k0 < K; k0 += 32) {
        for (int e = threadIdx.x; e < TILE * 8; e += THREADS) {
            const int r = e >> 3, q = e & 7;
            As[r][q ^ (r / PER & 7)] = A[(m0 + r) * (K / 4) + k0 / 4 + q];
            Bs[e / ACROSS][e % ACROSS] = B[(k0 + e / ACROSS) * (N / 4) + n0 + e % ACROSS];
        }
        __syncthreads();
#pragma unroll
        for (int q = 0; q < 8; ++q) {
            const float4 b0 = Bs[4 * q][tx], b1 = Bs[4 * q + 1][tx], b2 = Bs[4 * q + 2][tx], b3 = Bs[4 * q + 3][tx];
#pragma unroll
            for (int r = 0; r < PER; ++r) {
                const float4 a = As[ty + r][q ^ (ty / PER & 7)];
                c[r].x = fmaf(a.w, b3.x, fmaf(a.z, b2.x, fmaf(a.y, b1.x, fmaf(a.x, b0.x, c[r].x))));
                c[r].y = fmaf(a.w, b3.y, fmaf(a.z, b2.y, fmaf(a.y, b1.y, fmaf(a.x, b0.y, c[r].y))));
                c[r].z = fmaf(a.w, b3.z, fmaf(a.z, b2.z, fmaf(a.y, b1.z, fmaf(a.x, b0.z, c[r].z))));
                c[r].w = fmaf(a.w, b3.w, fmaf(a.z, b2.w, fmaf(a.y, b1.w, fmaf(a.x, b0.w, c[r].w))));
            }
        }
        __syncthreads();
    }
    for (int r = 0; r < PER; ++r) C[(m0 + ty + r) * (N / 4) + n0 + tx] = c[r];
}
