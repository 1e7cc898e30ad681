"""Seeded random programs of integers and branches, and fixed ones that use each kind of instruction."""

import random
from collections.abc import Iterator
from functools import cache

import numpy as np

THREADS, BLOCKS, RANDOM_PROGRAMS = 48, 2, 100  # a block has a whole warp, and half of one
_START = """#include <cuda_fp16.h>
#include <cuda_pipeline.h>
typedef unsigned u32; typedef unsigned long long u64; typedef long long i64;
__global__ void program(const u32* in, const float* floats, u64* out, double* reals, u32 u, short h, char small) {
    const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, all = 96;
    u32 a = in[i], b = in[all + i], c = in[2 * all + i];
    u64 p = (u64)a << 32 | b, q = (u64)c << 32 | a;
    float x = floats[i], y = floats[all + i], z = floats[2 * all + i];
    double v = x * 1.0000001, w = y / 3.0;
"""
_OF_WORDS = """A + B; A - B; A * B; A + B + C; A * B + C; A & B; A | B ^ C; ~A & B; A << (B & 31); A >> (B & 31)
    (int)A >> (B & 31); A / (B | 1); A % (B | 1); (int)A / (int)(B % 99 + 2); (int)A % 7; A / 10; min(A, B)
    max((int)A, (int)B); min(A + B, C); abs((int)(A | 1)); A < B ? A : C; (int)A >= (int)B && B != C; __popc(A); __clz(A)
    __brev(A); __ffs(A); __umulhi(A, B); __mulhi(A, B); __byte_perm(A, B, C); (A << 3) + B; B - (A << 5); (short)A
    (signed char)A; (A >> 7) & 255; __funnelshift_l(A, B, C); __funnelshift_rc(A, B, C & 63); A + u; (u * 5 >> 2) ^ A
    (u32)(P >> (A & 63)); (u32)((i64)P >> (B & 63) >> 9); (u32)(P << (A & 63) >> 32); (u32)(P * Q >> 29)
    (u32)((P + Q + A) >> 31); (u32)((P - Q) >> 32); (i64)P < (i64)Q; P >= Q; (u32)(P / (Q >> (A & 63) | 1))
    (u32)((i64)P % (i64)(B | 1ull)); (u32)__umul64hi(P, Q); (u32)((P + ((i64)(int)A << 4)) >> 30); (u32)((Q - (P << 3)) >> 31)
    (u32)(((i64)(int)A * (int)B + P) >> 27); (u32)(min((i64)P, (i64)Q) >> 17)"""
_WORDS = [each.strip() for line in _OF_WORDS.splitlines() for each in line.split(";")]
_MORE_WORDS = """h * a; small + a; __shfl_sync(warp, a, b & 15); __shfl_up_sync(warp, a, 3); __shfl_down_sync(warp, a, 2, 8)
    __shfl_xor_sync(warp, a, 5); __ballot_sync(warp, a & 1); __any_sync(warp, a < 9); __all_sync(warp, a != 1)
    (int)x; (u32)fabsf(y); (i64)(x * 1e9f); __float2int_rn(y); __float2int_rd(y); (int)v; (u64)fabs(w * 1e12); x < y
    !(x >= z); v > w; x != x; __half_as_ushort(__float2half(x)); __double2int_ru(w); u / 7 + u % (h | 1)
    __popc(u) + __clz(u) + __brev(u) + a; bits(a, b); fields(a, b); flags(a, b); pair(x, y); __vimax3_s32(a, b, c)
    __reduce_add_sync(warp, a); __reduce_min_sync(warp, (int)a); __reduce_and_sync(warp, a | b | 5); chosen(a, b)"""
_REALS = """x + y; x * y; fmaf(x, y, -z); x / y; 1 / x; x / 3; (x * 1e-30f) / (y * 1e12f) * 1e30f; sqrtf(fabsf(x)); fminf(x, y)
    fmaxf(-x, fabsf(y)); ceilf(x); floorf(x); truncf(x); rintf(x); (float)a; (float)(int)a; (float)p; (float)(short)a
    __fadd_rz(x, y); __fmul_ru(x, y); __fmaf_rd(x, y, z); __saturatef(x); __uint2float_ru(a); x > y ? x : 2.5f; (float)(x < z)
    v + w; v * w; fma(v, w, v); v / w; sqrt(fabs(v)); ceil(v); (double)(i64)p; (float)w; fmin(v, w); fmax(v, -w); ceil(a % 64 / 20.0)
    ceilf(a % 64 / 20.0f); __half2float(__float2half(y)); x * y * 0.5f"""
# The GPU itself only comes near these.
_APPROXIMATE = "expf(x / 9); logf(fabsf(x)); rsqrtf(fabsf(y)); __sinf(x / 30) + 2; __cosf(y / 30) + 2; tanhf(z); __fdividef(x, y)"
_HELPERS = """
__device__ u32 bits(u32 a, u32 b) { u32 r; asm("bmsk.clamp.b32 %0, %1, %2;" : "=r"(r) : "r"(a & 31), "r"(b & 31)); return r; }
__device__ u32 fields(u32 a, u32 b) { u32 r; asm("szext.clamp.s32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b % 31 + 1)); return r; }
__device__ u32 pair(float x, float y) { __half2 both = __floats2half2_rn(x, y); return *(u32*)&both; }
__device__ u32 chosen(u32 a, u32 b) {
    u32 sum = 0;
    for (int j = 0; j < 14; j++) sum = b & 1u << j ? sum ^ a * (j + 2) : sum + j;
    return sum;
}
__device__ __noinline__ u32 flags(u32 a, u32 b) {
    bool set[12];
    for (int j = 0; j < 12; j++) set[j] = a * (2 * j + 1) < b;
#pragma unroll 1
    for (int pass = b & 3; pass >= 0; pass--) {
        for (int j = 0; j < 12; j++) if (set[j]) a = a * 3 + j;
        for (int j = 0; j < 14; j++) if (b >> j & 1) a = a * 5 + j;
    }
    return a;
}
"""
_MEMORY = """
    __shared__ __align__(16) u32 words[4 * 48], counts[8];
    __shared__ float sum;
    if (t < 8) counts[t] = 9, sum = 0;
    __pipeline_memcpy_async(words + 4 * t, in + 4 * t, 16, t % 2 ? 8 : 0);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    uint4 four = ((uint4*)words)[47 - t];
    atomicAdd(&counts[0], a), atomicMax(&counts[1], b), atomicMin((int*)&counts[2], (int)c), atomicXor(&counts[3], a);
    atomicAnd(&counts[4], b | 1), atomicOr(&counts[5], a & b & c), atomicAdd(&counts[6], 1), atomicAdd(&sum, a % 8);
    atomicAdd(&out[4 * all], p), atomicAdd(&reals[t % 3], a % 16), atomicCAS(&out[4 * all + 1 + i], 0, q);
    __syncthreads();
    u32 own[16];
    for (int j = 0; j < 16; j++) own[j] = a * j;
    own[b % 16] = c;
    const u32* either = t % 3 ? words : t % 2 ? in : own;
    out[i] = four.x ^ four.y * 3 ^ four.z * 5 ^ four.w * 7 ^ (u64)counts[t % 7] << 32;
    out[all + i] = either[c % 16] + (u64)sum;
    out[2 * all + i] = ((const unsigned char*)in)[4 * i + 1] + ((const short*)in)[2 * i + 1] + ((const u64*)in)[i];
    out[3 * all + i] = atomicExch(&out[6 * all + i], p) + 1;
"""
_NARROW = """
    __shared__ unsigned char bytes[48];
    __shared__ __half halves[48];
    __shared__ double doubles[48];
    bytes[t] = a, halves[t] = __float2half(x), doubles[t] = v;
    __syncthreads();
    out[i] = bytes[47 - t], reals[i] = __half2float(halves[47 - t]), reals[all + i] = doubles[47 - t];
"""


def _listed(text: str, array: str) -> str:
    parts = [each.strip() for line in text.splitlines() for each in line.split(";")]
    return "".join(f"    {array}[{at} * all + i] = {each};\n" for at, each in enumerate(parts))


def _random_body(seed: int) -> str:
    chance = random.Random(seed)

    def expression(depth: int) -> str:
        if not depth or chance.random() < 0.2:
            return chance.choice(
                ["a", "b", "c", "own[a % 5]", "(u32)t", f"{chance.getrandbits(chance.choice([3, 32]))}u"]
            )
        parts = {letter: f"({expression(depth - 1)})" for letter in "ABC"} | {"P": "p", "Q": "q"}
        return "(u32)({})".format("".join(parts.get(each, each) for each in chance.choice(_WORDS)))

    def statements(depth: int, in_loop: bool) -> Iterator[str]:
        for _ in range(chance.randint(2, 3)):
            kind, test = chance.random(), f"({expression(1)} % 3 == 1)"
            if not depth or kind < 0.4:
                target = chance.choice(["a", "b", "c", "p", "q", "own[b % 5]"])
                yield f"{target} = {target} * 9 + {expression(2)};"
            elif kind < 0.55 and in_loop:
                yield f"if {test} {chance.choice(['break', 'continue'])};"
            elif kind < 0.8:
                yield from (f"if {test} {{", *statements(depth - 1, in_loop), "} else {")
                yield from (*statements(depth - 1, in_loop), "}")
            else:
                yield from (
                    f"for (int j = {expression(1)} % 6; j > 0; j--) {{",
                    *statements(depth - 1, True),
                    "}",
                )

    exchange = "passed[t] = a; __syncthreads(); c ^= passed[b % 48]; __syncthreads();"
    lines = ["__shared__ u32 passed[48]; u32 own[5] = {1, 2, 3, a, b};", *statements(3, False), exchange]
    return "\n".join([*lines, *statements(2, False), _listed("a; b; c; p; q; own[c % 5]", "out")])


@cache
def programs() -> dict[str, str]:
    bodies = {
        "integers": _listed(_OF_WORDS.lower(), "out"),
        "warps and conversions": "u32 warp = t < 32 ? ~0u : 0xffff;\n" + _listed(_MORE_WORDS, "out"),
        "floats": _listed(_REALS, "reals"),
        "approximate": _listed(_APPROXIMATE, "reals"),
        "memory": _MEMORY,
        "narrow memory": _NARROW,
    }
    bodies |= {f"random {seed}": _random_body(seed) for seed in range(RANDOM_PROGRAMS)}
    head, _, kernel = _START.partition("__global__")
    plain = head.replace("#include <cuda_fp16.h>\n#include <cuda_pipeline.h>\n", "")
    return {
        name: f"{plain if 'random' in name else head + _HELPERS}__global__{kernel}{body}}}"
        for name, body in bodies.items()
    }


def arguments() -> list:
    """The inputs hold the ends of each range, and equal pairs. The program writes the next two arrays."""
    chance, count = np.random.default_rng(0), 3 * THREADS * BLOCKS
    words = chance.integers(0, 2**32, count) >> chance.choice([0, 0, 8, 28], count)
    words[::3] = chance.choice([0, 1, 2**31 - 1, 2**31, 2**32 - 1], count // 3)
    floats = (chance.normal(0, 20, count) * chance.choice([1, 0.01], count)).astype(np.float32)
    floats[::5] = chance.choice([-2.5, 0.5, 3, 1.5], len(floats[::5]))
    results = (np.zeros(64 * THREADS * BLOCKS, dtype) for dtype in (np.uint64, np.float64))
    return [words.astype(np.uint32), floats, *results, 0xC0FFEE11, -77, -5]
