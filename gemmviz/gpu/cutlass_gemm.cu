// One CUTLASS GEMM kernel. Its parameters come from -D flags: see cutlass.py.
#include "cutlass/gemm/device/gemm.h"

using cutlass::gemm::GemmShape;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;

#if HALF
using Element = cutlass::half_t;
using Unit = cutlass::arch::OpClassTensorOp;
using Instruction = GemmShape<16, 8, 16>;
constexpr int kWidth = 8;
#else
using Element = float;
using Unit = cutlass::arch::OpClassSimt;
using Instruction = GemmShape<1, 1, 1>;
constexpr int kWidth = 1;
#endif

using Swizzle = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>;
using Gemm = cutlass::gemm::device::Gemm<
    Element, LAYOUT_A, Element, LAYOUT_B, Element, Rows, float, Unit, cutlass::arch::ARCH,
    GemmShape<TILE_M, TILE_N, TILE_K>, GemmShape<WARP_M, WARP_N, TILE_K>, Instruction,
    cutlass::epilogue::thread::LinearCombination<Element, kWidth, float, float>, Swizzle, STAGES, kWidth,
    kWidth>::GemmKernel;

template __global__ void cutlass::Kernel<Gemm>(Gemm::Params);

// Fills in the grid and CUTLASS's own parameter block, so that no host code has to be built.
struct Plan {
  int4 grid;
  Gemm::Params params;
};

extern "C" __global__ void plan(Plan* out, Element* a, Element* b, Element* c, int m, int n, int k, int lda,
                                int ldb, float alpha, float beta) {
  auto tiles = Swizzle::get_tiled_shape({m, n, k}, {TILE_M, TILE_N, TILE_K}, 1);
  dim3 grid = Swizzle::get_grid_shape(tiles);
  out->grid = make_int4(grid.x, grid.y, grid.z, sizeof(Gemm::Params));
  out->params = Gemm::Params({m, n, k}, tiles, {a, lda}, {b, ldb}, {c, n}, {c, n}, {alpha, beta});
}

// The name of this empty kernel carries what CUTLASS made of the request, readable with no GPU.
template <int... kFacts>
__global__ void facts() {}
template __global__ void facts<sizeof(Gemm::SharedStorage), Gemm::kThreadCount, Gemm::Mma::Shape::kM,
                               Gemm::Mma::Shape::kN, Gemm::Mma::Shape::kK>();
