// A fixed number of blocks take the tiles in turn. A thread has 4 x 4 cells, and copies with float2s.
template <int T>
__global__ void workers(const float *A, const float *B, float *C, int M, int N, int K) {
    __shared__ float2 left[T][8], right[16][T / 2];
    const int x = threadIdx.x % (T / 4), y = threadIdx.x / (T / 4), across = N / T;
    for (int tile = blockIdx.x; tile < M / T * across; tile += gridDim.x) {
        const float *a = A + tile / across * T * K, *b = B + tile % across * T;
        float out[4][4] = {};
        for (int k = 0; k < K; k += 16) {
#pragma unroll
            for (int turn = 0; turn < 128 / T; turn++) {
                const int e = turn * (T * T / 16) + threadIdx.x;
                left[e / 8][e % 8] = *(const float2 *)(a + e / 8 * K + k + e % 8 * 2);
                right[e / (T / 2)][e % (T / 2)] = *(const float2 *)(b + (k + e / (T / 2)) * N + e % (T / 2) * 2);
            }
            __syncthreads();
#pragma unroll
            for (int p = 0; p < 16; p++)
                for (int i = 0; i < 4; i++)
                    for (int j = 0; j < 4; j++)
                        out[i][j] += ((float *)left[4 * y + i])[p] * ((float *)right[p])[4 * x + j];
            __syncthreads();
        }
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) C[(tile / across * T + 4 * y + i) * N + tile % across * T + 4 * x + j] = out[i][j];
    }
}
