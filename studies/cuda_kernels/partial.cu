// No shared memory: the blocks along z each take a range of k for two cells, and add their parts atomically.
__global__ void partial(const float *A, const float *B, float *C, int m, int n, int k) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
    int share = (k + gridDim.z - 1) / gridDim.z, end = min(k, (blockIdx.z + 1) * share);
    if (row >= m || col >= n) return;
    const float *first = A + row * k, *second = row + 1 < m ? first + k : first;
    float upper = 0, lower = 0;
    for (int i = blockIdx.z * share; i < end; i++) {
        upper += first[i] * B[i * n + col];
        lower += second[i] * B[i * n + col];
    }
    atomicAdd(&C[row * n + col], upper);
    if (row + 1 < m) atomicAdd(&C[(row + 1) * n + col], lower);
}
