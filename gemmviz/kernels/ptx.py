"""The instructions that Numba has no name for. Global addresses have 64 bits, and shared ones 32."""

from typing import Any

from numba import cuda, uint8

from gemmviz.dtypes import DType
from gemmviz.kernels.compiler import accumulating, address_of, inlined, instruction


def _when(condition: int, text: str, first: str = "") -> str:
    """Predicates an instruction on operand number `condition`, which costs less than a branch."""
    return f"{{.reg .pred p; setp.ne.b32 p, ${condition}, 0; {first} @p {text};}}"


def _zero(count: int) -> str:
    return "".join(f"mov.b32 ${i}, 0;" for i in range(count))


def _list(first: int, count: int) -> str:
    return "{" + ",".join(f"${i}" for i in range(first, first + count)) + "}"


# Global memory. The first argument is a condition: when it is false, a load gives 0 and a store does nothing.
load_float = instruction(_when(1, "ld.global.f32 $0, [$2]", _zero(1)), "pl", "f")
load_float4 = instruction(_when(4, f"ld.global.v4.f32 {_list(0, 4)}, [$5]", _zero(4)), "pl", "ffff")
load_half = instruction(_when(1, "ld.global.b16 $0, [$2]", "mov.b16 $0, 0;"), "pl", "h")
load_byte = instruction(_when(1, "ld.global.u8 $0, [$2]", "mov.b16 $0, 0;"), "pl", "h")
store_float = instruction(_when(0, "st.global.f32 [$1], $2"), "plf")
store_float2 = instruction(_when(0, "st.global.v2.f32 [$1], {$2, $3}"), "plff")
store_float4 = instruction(_when(0, f"st.global.v4.f32 [$1], {_list(2, 4)}"), "plffff")
store_half = instruction(_when(0, "st.global.b16 [$1], $2"), "plh")
store_half2 = instruction(_when(0, "st.global.b32 [$1], $2"), "plr")
store_half4 = instruction(_when(0, "st.global.v2.b32 [$1], {$2, $3}"), "plrr")
store_half8 = instruction("st.global.v4.b32 [$0], {$1, $2, $3, $4};", "lrrrr")  # with no condition

to_bfloat16_pair = instruction("cvt.rn.bf16x2.f32 $0, $2, $1;", "ff", "r")
from_bfloat16_pair = instruction("{shl.b32 $0, $2, 16; and.b32 $1, $2, 0xffff0000;}", "r", "ff")


def make_conversions(half: str) -> tuple[Any, Any, Any]:
    """For "f16" or "bf16": from it to a float, from a float to it, and from two floats to a packed pair."""
    pair = f"cvt.rn.{half}.f32 low, $1; cvt.rn.{half}.f32 high, $2; mov.b32 $0, {{low, high}};"
    return (
        instruction(f"cvt.f32.{half} $0, $1;", "h", "f"),
        instruction(f"cvt.rn.{half}.f32 $0, $1;", "f", "h"),
        instruction(f"{{.reg .b16 low, high; {pair}}}", "ff", "r"),
    )


# Shared memory.
_to_shared = instruction("{.reg .u64 t; cvta.to.shared.u64 t, $1; cvt.u32.u64 $0, t;}", "l", "r")
shared_load = instruction("ld.shared.f32 $0, [$1];", "r", "f")
shared_load4 = instruction(f"ld.shared.v4.f32 {_list(0, 4)}, [$4];", "r", "ffff")
shared_store = instruction("st.shared.f32 [$0], $1;", "rf")
shared_store4 = instruction(f"st.shared.v4.f32 [$0], {_list(1, 4)};", "rffff")
shared_store_half = instruction("st.shared.b16 [$0], $1;", "rh")
shared_store_byte = instruction("st.shared.u8 [$0], $1;", "rh")


@inlined
def shared_memory() -> int:
    """The address of the block's dynamic shared memory."""
    return _to_shared(address_of(cuda.shared.array(0, uint8, alignment=16)))


# Asynchronous copies from global to shared memory (Ampere and newer), called as (condition, to, from).
# They write zeros when the condition is false.
_COPY = "{{.reg .pred p; setp.eq.b32 p, $0, 0; cp.async.{}.shared.global.L2::128B [$1], [$2], {}, p;}}"
copy_4_bytes = instruction(_COPY.format("ca", 4), "prl")
copy_16_bytes = instruction(_COPY.format("cg", 16), "prl")
commit_copies = instruction("cp.async.commit_group;")
wait_for_all_copies = instruction("cp.async.wait_group 0;")


def make_wait_for_copies(pending: int) -> Any:
    """Waits until only this many of the thread's newest groups of copies are unfinished."""
    return instruction(f"cp.async.wait_group {pending};")


# Tensor cores, one warp at a time. Each lane gives the address of one row of four 8×8 matrices of halves.
_LOAD_MATRICES = "ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{$0, $1, $2, $3}}, [$4];"
load_matrices = instruction(_LOAD_MATRICES.format(""), "r", "rrrr")
load_matrices_transposed = instruction(_LOAD_MATRICES.format(".trans"), "r", "rrrr")
_STORE_MATRICES = "stmatrix.sync.aligned.m8n8.x4{}.shared.b16 [$0], {{$1,$2,$3,$4}};"
store_matrices = instruction(_STORE_MATRICES.format(""), "rrrrr")
store_matrices_transposed = instruction(_STORE_MATRICES.format(".trans"), "rrrrr")
_MMA = "mma.sync.aligned.m16n8k{k}.row.col.f32.{half}.{half}.f32 {total}, {a}, {b}, {total};"


def make_mma(half: str, depth: int) -> Any:
    """A 16×8×16 product, in instructions that take `depth` steps of k each."""
    of_b = depth // 8  # registers
    text = "".join(
        _MMA.format(k=depth, half=half, total=_list(0, 4), a=_list(4 + 2 * i, 2 * of_b), b=_list(8 + i, of_b))
        for i in range(16 // depth)
    )
    return accumulating(text, 4, "rrrrrr")


# From Hopper on, a launch may start before the previous one has ended, if it waits here before it touches
# global memory. The next launch starts when every block has invited it, or has ended.
wait_for_previous_launch = instruction("griddepcontrol.wait;")
invite_next_launch = instruction("griddepcontrol.launch_dependents;")

# Hopper's barriers in shared memory, which count both arrivals and bytes.
barrier_init = instruction("mbarrier.init.shared::cta.b64 [$0], $1;", "rr")
barrier_init_fence = instruction("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;")
barrier_expect_bytes = instruction("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", "rr")
barrier_arrive = instruction(_when(0, "mbarrier.arrive.shared::cta.b64 _, [$1]"), "pr")
barrier_arrive_in_block = instruction(
    "{.reg .b32 remote;"
    + _when(
        0, "mbarrier.arrive.shared::cluster.b64 _, [remote]", "@p mapa.shared::cluster.u32 remote, $1, $2;"
    )
    + "}",
    "prr",
)
barrier_wait = instruction(
    "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [$0], $1; @!p bra AGAIN;}", "rr"
)
cluster_sync = instruction("barrier.cluster.arrive.relaxed; barrier.cluster.wait;")
cluster_sync_stores = instruction("barrier.cluster.arrive; barrier.cluster.wait;")  # which others then see
shared_load4_from_block = instruction(  # called as (condition, address, the block's rank in the cluster)
    "{.reg .b32 remote;"
    + _when(
        4,
        f"ld.shared::cluster.v4.f32 {_list(0, 4)}, [remote]",
        _zero(4) + "@p mapa.shared::cluster.u32 remote, $5, $6;",
    )
    + "}",
    "prr",
    "ffff",
)
from_first_lane = instruction("shfl.sync.idx.b32 $0, $1, 0, 31, -1;", "r", "r")

# Hopper's copy engine (TMA) moves a box of a matrix. Its place is its column, its row, and the member of the
# batch. Loads are called as (to, map, *place, barrier). A multicast adds a mask of the cluster's blocks.
_TMA_LOAD = "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
tma_load = instruction(_TMA_LOAD + " [$0], [$1, {$2, $3, $4}], [$5];", "rlrrrr")
tma_multicast = instruction(
    "{.reg .b16 blocks; cvt.u16.u32 blocks, $6;"
    + _TMA_LOAD
    + ".multicast::cluster [$0], [$1, {$2, $3, $4}], [$5], blocks;}",
    "rlrrrrr",
)
tma_store = instruction(
    "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [$1, {$2, $3, $4}], [$0];"
    "cp.async.bulk.commit_group;",
    "rlrrr",
)
tma_copy = instruction(  # of a run of bytes, with no map: (to, from, their count, barrier)
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1], $2, [$3];", "rlrr"
)
tma_prefetch_map = instruction("prefetch.tensormap [$0];", "l")
tma_wait_for_older_stores = instruction("cp.async.bulk.wait_group.read 1;")
tma_wait_for_all_stores = instruction("cp.async.bulk.wait_group.read 0;")
tma_fence = instruction("fence.proxy.async.shared::cta;")  # shows ordinary stores to the copy engine

# Hopper's tensor cores: four warps at a time, asynchronous, reading A and B from shared memory.
wgmma_begin = instruction("wgmma.fence.sync.aligned;")
wgmma_commit = instruction("wgmma.commit_group.sync.aligned;")
wgmma_wait_for_older = instruction("wgmma.wait_group.sync.aligned 1;")


def make_wgmma(n: int, element: DType, a_transposed: bool, b_transposed: bool) -> Any:
    """A 64×n product over 32 bytes of k: f(total, 0, A's descriptor, B's, whether to add to total)."""
    count, turned = n // 2, f", {a_transposed:d}, {b_transposed:d}" if element.bytes == 2 else ""
    return accumulating(
        f"{{.reg .pred p; setp.ne.b32 p, ${count + 2}, 0; "
        f"wgmma.mma_async.sync.aligned.m64n{n}k{32 // element.bytes}.f32.{element.ptx}.{element.ptx} "
        f"{_list(0, count)}, ${count}, ${count + 1}, p, 1, 1{turned};}}",
        count,
        "llp",
    )


def make_set_registers(count: int, more: bool) -> Any:
    """A warpgroup takes registers from its block's pool, or gives some to it, to have this many a thread."""
    return instruction(f"setmaxnreg.{'inc' if more else 'dec'}.sync.aligned.u32 {count};")


def make_wgmma_wait(n: int) -> Any:
    """Waits for every product. It takes (total, 0), so that no read of the result moves before it."""
    return accumulating("wgmma.wait_group.sync.aligned 0;", n // 2)
