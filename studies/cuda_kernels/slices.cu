// The block's z divides each stage of k among its threads. Their partial sums meet in shared memory at the end.
template <int CELLS, int SLICES>
__global__ void slices(const float *a, const float *b, float *c, int m, int n, int k) {
    const int SIDE = 8 * CELLS, STAGE = 8 * SLICES;
    __shared__ float left[STAGE][SIDE + 1], right[STAGE][SIDE], total[SIDE][SIDE];
    const int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    const int top = blockIdx.y * SIDE, start = blockIdx.x * SIDE;

    float part[CELLS][CELLS] = {};
    for (int base = 8 * z; base - 8 * z < k; base += STAGE) {
        for (int i = 0; i < CELLS; i++) {
            const int row = top + 8 * i + y, col = start + 8 * i + x;
            left[8 * z + x][8 * i + y] = row < m && base + x < k ? a[row * k + base + x] : 0.0f;
            right[8 * z + y][8 * i + x] = col < n && base + y < k ? b[(base + y) * n + col] : 0.0f;
        }
        __syncthreads();
        for (int p = 8 * z; p < 8 * z + 8; p++)
            for (int i = 0; i < CELLS; i++)
                for (int j = 0; j < CELLS; j++) part[i][j] += left[p][8 * i + y] * right[p][8 * j + x];
        __syncthreads();
    }
    for (int turn = 0; turn < SLICES; turn++) {
        if (z == turn)
            for (int i = 0; i < CELLS; i++)
                for (int j = 0; j < CELLS; j++) {
                    float &cell = total[8 * i + y][8 * j + x];
                    cell = turn ? cell + part[i][j] : part[i][j];
                }
        __syncthreads();
    }
    for (int e = 64 * z + 8 * y + x; e < SIDE * SIDE; e += 64 * SLICES)
        if (top + e / SIDE < m && start + e % SIDE < n) c[(top + e / SIDE) * n + start + e % SIDE] = total[e / SIDE][e % SIDE];
}
