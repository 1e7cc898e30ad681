// A thread keeps ROWS x QUADS float4 sums, which do not fit when BLOCKS blocks of 128 threads share an SM.
struct Quad {
    float4 v;
    __device__ void add(float s, float4 b) {
        v = make_float4(fmaf(s, b.x, v.x), fmaf(s, b.y, v.y), fmaf(s, b.z, v.z), fmaf(s, b.w, v.w));
    }
};

template <int ROWS, int QUADS, int BLOCKS>
__global__ void __launch_bounds__(128, BLOCKS)
crowded(unsigned M, unsigned N, unsigned K, const float *__restrict__ A, const float *__restrict__ B, float *C) {
    __shared__ float4 sA[16 * ROWS];  // four steps of the reduction for each row
    __shared__ float4 sB[4][8 * QUADS];
    const unsigned tx = threadIdx.x, ty = threadIdx.y, id = 8 * ty + tx;
    const unsigned row0 = blockIdx.y * 16 * ROWS, col0 = blockIdx.x * 32 * QUADS;

    Quad acc[ROWS][QUADS] = {};
    for (unsigned k0 = 0; k0 < K; k0 += 4) {
        for (unsigned r = id; r < 16 * ROWS; r += 128) sA[r] = *(const float4 *)(A + (row0 + r) * K + k0);
        for (unsigned q = id % 32; q < 8 * QUADS; q += 32)
            sB[id / 32][q] = *(const float4 *)(B + (k0 + id / 32) * N + col0 + 4 * q);
        __syncthreads();
#pragma unroll
        for (int q = 0; q < QUADS; q++) {
            const unsigned at = 8 * q + tx;
            const float4 b0 = sB[0][at], b1 = sB[1][at], b2 = sB[2][at], b3 = sB[3][at];
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const float4 a = sA[16 * r + ty];
                acc[r][q].add(a.x, b0);
                acc[r][q].add(a.y, b1);
                acc[r][q].add(a.z, b2);
                acc[r][q].add(a.w, b3);
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int q = 0; q < QUADS; q++)
            *(float4 *)(C + (row0 + 16 * r + ty) * N + col0 + 4 * (8 * q + tx)) = acc[r][q].v;
}
