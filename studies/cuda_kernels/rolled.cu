// The loops over a thread's cells are not unrolled, so its sums stay in local memory.
#define SIDE 16

template <int DOWN, int ACROSS>
__global__ void rolled(float *A, float *B, float *C, int M, int K, int N) {
    __shared__ float tileA[SIDE * DOWN][SIDE];
    __shared__ float tileB[SIDE][SIDE * ACROSS];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * SIDE * DOWN + y, col = blockIdx.x * SIDE * ACROSS + x;

    float sums[DOWN][ACROSS] = {};
    for (int start = 0; start < K; start += SIDE) {
        for (int r = 0; r < SIDE * DOWN; r += SIDE)
            tileA[y + r][x] = row + r < M && start + x < K ? A[(row + r) * K + start + x] : 0.0f;
        for (int c = 0; c < SIDE * ACROSS; c += SIDE)
            tileB[y][x + c] = start + y < K && col + c < N ? B[(start + y) * N + col + c] : 0.0f;
        __syncthreads();
#pragma unroll 1
        for (int i = 0; i < SIDE; i++) {
#pragma unroll 1
            for (int r = 0; r < DOWN; r++) {
                float a = tileA[y + r * SIDE][i];
#pragma unroll 1
                for (int c = 0; c < ACROSS; c++) sums[r][c] += a * tileB[i][x + c * SIDE];
            }
        }
        __syncthreads();
    }
    for (int r = 0; r < DOWN; r++)
        for (int c = 0; c < ACROSS; c++)
            if (row + r * SIDE < M && col + c * SIDE < N) C[(row + r * SIDE) * N + col + c * SIDE] = sums[r][c];
}
