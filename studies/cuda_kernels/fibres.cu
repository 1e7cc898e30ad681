// No shared memory: a thread walks along k with float4s of A, and scalars of B, for COLS cells a block's width apart.
template <int COLS>
__global__ void fibres(int m, int n, int k, const float *a, const float *b, float *c) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x * COLS + threadIdx.x;
    float sum[COLS] = {0};
    for (int i = 0; i < k; i += 4) {
        float4 left = *(const float4 *)&a[row * k + i];
        const float parts[4] = {left.x, left.y, left.z, left.w};
        for (int j = 0; j < 4; ++j)
            for (int t = 0; t < COLS; ++t) sum[t] += parts[j] * b[(i + j) * n + col + t * blockDim.x];
    }
    for (int t = 0; t < COLS; ++t) c[row * n + col + t * blockDim.x] = sum[t];
}
