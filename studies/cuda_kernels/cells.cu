// A thread keeps TM x TN adjacent cells of C in registers, and adds an outer product to them at each step.
__device__ inline float cell_or_zero(const float *matrix, int row, int col, int rows, int cols) {
    return row < rows && col < cols ? matrix[row * cols + col] : 0.0f;
}

template <int BM, int BN, int BK, int TM, int TN>
__global__ void __launch_bounds__(BM * BN / (TM * TN))
cells(int M, int N, int K, float alpha, const float *A, const float *B, float beta, float *C) {
    constexpr int THREADS = BM * BN / (TM * TN);
    __shared__ float tileA[BM][BK];
    __shared__ float tileB[BK][BN];
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;
    const int y = threadIdx.x / (BN / TN) * TM, x = threadIdx.x % (BN / TN) * TN;

    float sums[TM][TN] = {};
    for (int start = 0; start < K; start += BK) {
        for (int at = threadIdx.x; at < BM * BK; at += THREADS)
            tileA[at / BK][at % BK] = cell_or_zero(A, top + at / BK, start + at % BK, M, K);
        for (int at = threadIdx.x; at < BK * BN; at += THREADS)
            tileB[at / BN][at % BN] = cell_or_zero(B, start + at / BN, left + at % BN, K, N);
        __syncthreads();
        for (int i = 0; i < BK; ++i) {
            float a[TM], b[TN];
            for (int r = 0; r < TM; ++r) a[r] = tileA[y + r][i];
            for (int c = 0; c < TN; ++c) b[c] = tileB[i][x + c];
            for (int r = 0; r < TM; ++r)
                for (int c = 0; c < TN; ++c) sums[r][c] += a[r] * b[c];
        }
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < TM; ++r) {
#pragma unroll
        for (int c = 0; c < TN; ++c) {
            const int row = top + y + r, col = left + x + c;
            if (row < M && col < N) C[row * N + col] = alpha * sums[r][c] + beta * C[row * N + col];
        }
    }
}
