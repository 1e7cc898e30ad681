// A thread for each cell, with x running along a row, so that a warp reads neighbours in B.
extern "C" __global__ void coalesced(float *a, float *b, float *c, int m, int n, int k) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < m && col < n) {
        float total = 0;
        for (int i = 0; i < k; i++) {
            total += a[row * k + i] * b[i * n + col];
        }
        c[row * n + col] = total;
    }
}
