// A grid of fixed size strides over the cells of C, and sums in a register or, with IN_MEMORY, straight into C.
template <bool IN_MEMORY>
__global__ void stride(const float *a, const float *b, float *c, unsigned m, unsigned n, unsigned k) {
    for (unsigned cell = blockIdx.x * blockDim.x + threadIdx.x; cell < m * n; cell += gridDim.x * blockDim.x) {
        const unsigned row = cell / n, col = cell % n;
        if (IN_MEMORY) {
            c[cell] = 0.0f;
            for (unsigned i = 0; i < k; i++) c[cell] += a[row * k + i] * b[i * n + col];
        } else {
            float total = 0.0f;
            for (unsigned i = 0; i < k; i++) total = fmaf(a[row * k + i], b[i * n + col], total);
            c[cell] = total;
        }
    }
}
