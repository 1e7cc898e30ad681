import math
import random
import re

import numba
import numpy as np
import pytest
from numba import cuda, float32, int32

import gemmviz as gv

RANDOM = np.random.default_rng(0)


def kernel_of(source, **names):
    scope = {"cuda": cuda, "np": np, "math": math, "float32": float32, "int32": int32, **names}
    exec(source, scope)
    return scope["kernel"]


def first_finding(source, grid, block, *arguments):
    report = gv.simulate(kernel_of(source), grid, block, *arguments)
    return report.findings[0].kind, report.findings[0].message


ADD = """def kernel(x, y, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = x[i] + y[i]"""
TRANSPOSE = """def kernel(A, T):
    tile = cuda.shared.array((32, 33), A.dtype)
    x, y, top, left = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.y * 32, cuda.blockIdx.x * 32
    if top + y < A.shape[0] and left + x < A.shape[1]:
        tile[y, x] = A[top + y, left + x]
    cuda.syncthreads()
    if left + y < T.shape[0] and top + x < T.shape[1]:
        T[left + y, top + x] = tile[x, y]"""


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i4", "u8"])
def test_a_vector_sum_is_numpys(dtype):
    x, y, out = (RANDOM.uniform(0, 100, 1000).astype(dtype) for _ in range(3))
    report = gv.simulate(kernel_of(ADD), 8, 128, x, y, out)
    assert repr(report).startswith("OK: no fault") and (out == x + y).all()
    assert (report.counts.global_reads, report.counts.global_writes) == (2000, 1000)


def test_a_million_threads_run():
    x, out = RANDOM.random(2**20), np.zeros(2**20)
    assert gv.simulate(kernel_of(ADD), 2**12, 256, x, x, out).ok and (out == 2 * x).all()


@pytest.mark.parametrize("order", "CF")
def test_a_transpose_is_numpys(order):
    a, turned = (
        np.asarray(RANDOM.integers(0, 99, (45, 70), np.int32), order=order),
        np.zeros((70, 45), np.int32),
    )
    kinds = [found.kind for found in gv.simulate(kernel_of(TRANSPOSE), (3, 2), (32, 32), a, turned).findings]
    assert (turned == a.T).all() and kinds == ["uncoalesced"] * (order == "F")


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("cuda.syncthreads()", "pass", "race", "before it is written"),
        ("(32, 33)", "(32, 32)", "bank-conflict", "32-way.*pad tile"),
        ("top + y < A.shape[0] and ", "", "out-of-bounds", r"A\[45, 0\]"),
        ("tile[y, x] = A[top + y, left + x]", "pass", "unwritten-shared", r"tile\[0, 0\]"),
        ("T[left + y, top + x] =", "T[y, x] =", "race", "own part of T"),
        ("    cuda.syncthreads()", "        cuda.syncthreads()", "divergent-barrier", "has left"),
        ("= tile[x, y]", "= tile[x, y] + 0 * A[top + x, 0]", "uncoalesced", "A is stored row by row"),
    ],
)
def test_it_reports_the_faults_that_check_does(old, new, kind, words):
    found = first_finding(
        TRANSPOSE.replace(old, new), (3, 2), (32, 32), RANDOM.random((45, 70), "f4"), np.zeros((70, 45))
    )
    assert found[0] == kind and re.search(words, found[1]), found


def test_an_array_that_is_passed_twice_is_one_piece_of_memory():
    shift, x = ADD.replace("x[i] + y[i]", "x[(i + 1) % x.size]"), np.arange(64.0)
    assert gv.simulate(kernel_of(shift), 1, 64, x, x, np.zeros(64)).ok
    assert first_finding(shift, 1, 64, x, x, x)[0] == "race"


def test_nan_in_the_input_is_no_fault_and_a_read_only_array_is_not_written():
    x, out = np.array([np.nan, 1]), np.zeros(2)
    assert gv.simulate(kernel_of(ADD), 1, 2, x, x, out).ok and np.isnan(out[0])
    out.flags.writeable = False
    assert first_finding(ADD, 1, 2, x, x, out)[0] == "input-written"


def test_atomics_give_each_thread_its_own_old_value():
    source = """def kernel(keys, counts, places, largest):
    i = cuda.grid(1)
    places[i] = cuda.atomic.add(counts, keys[i], 1)
    cuda.atomic.max(largest, 0, keys[i] * i)"""
    keys, counts, places, largest = (
        RANDOM.integers(0, 7, 512),
        np.zeros(7, "i4"),
        np.zeros(512, int),
        np.zeros(1),
    )
    assert gv.simulate(kernel_of(source), 4, 128, keys, counts, places, largest).ok
    assert (counts == np.bincount(keys)).all() and largest == (keys * np.arange(512)).max()
    assert all(sorted(places[keys == key]) == list(range(counts[key])) for key in range(7))


def test_a_scan_that_swaps_two_shared_arrays():
    source = """def kernel(x, out):
    now, then, i = cuda.shared.array(64, float32), cuda.shared.array(64, float32), cuda.threadIdx.x
    now[i], distance = x[i], 1
    while distance < 64:
        cuda.syncthreads()
        then[i] = now[i] + now[i - distance] if i >= distance else now[i]
        now, then, distance = then, now, 2 * distance
    (now if i % 2 else then)[i] = now[i]
    out[i] = (now if i % 2 else then)[i]"""
    x, out = np.arange(64, dtype="f4"), np.zeros(64, "f4")
    report = gv.simulate(
        kernel_of(source.replace("    (now if", "    cuda.syncthreads()\n    (now if")), 1, 64, x, out
    )
    assert report.ok and (out == x.cumsum()).all(), report


def test_a_warps_lanes_exchange_values():
    source = """def kernel(out):
    i, everyone = cuda.threadIdx.x, 0xFFFFFFFF
    out[0, i], out[1, i] = cuda.shfl_up_sync(everyone, i, 3), cuda.shfl_xor_sync(everyone, i, 5)
    out[2, i], out[3, i] = cuda.ballot_sync(everyone, i % 32 < 3), cuda.all_sync(everyone, i < 40)
    out[4, i] = cuda.syncthreads_count(int32(i % 3 == 0))
    if i % 32 < 16:
        out[5, i] = cuda.shfl_sync(0xFFFF, i, 2)"""
    out, i = np.zeros((6, 64), int), np.arange(64)
    assert gv.simulate(kernel_of(source), 1, 64, out).ok
    assert (
        out
        == [
            np.where(i % 32 < 3, i, i - 3),
            i ^ 5,
            0 * i + 7,
            i < 32,
            0 * i + 22,
            (i // 32 * 32 + 2) * (i % 32 < 16),
        ]
    ).all()
    stuck = source.replace("0xFFFF, i", "everyone, i") + "\n    cuda.syncthreads()"
    assert first_finding(stuck, 1, 64, out)[0] == "divergent-barrier"


@pytest.mark.parametrize(
    ("grid", "arguments", "words"),
    [
        (1, (np.ones(4),), "gets 1 arguments"),
        (1, ([1.0], np.ones(4), np.ones(4)), "x is of type list"),
        (1, (np.ones(4), np.ones(4, complex), np.ones(4)), "y is of type complex128"),
        (1, (np.ones(4), np.ones(4), np.ones(8)[::2]), r"np.ascontiguousarray\(out\)"),
        (2**30, (np.ones(4),) * 3, "too many to follow"),
    ],
)
def test_bad_arguments_are_refused(grid, arguments, words):
    with pytest.raises(ValueError, match=words):
        gv.simulate(kernel_of(ADD), grid, 4, *arguments)


def random_program(seed):
    """Integer arithmetic under branches and loops, in which each thread goes its own way."""
    chance = random.Random(seed)

    def expression(depth=2):
        if not depth or chance.random() < 0.2:
            return chance.choice(
                ["a", "b", "c", "i", "x[i]", "own[(a + i) & 3]", str(chance.randint(-9, 99))]
            )
        a, b = expression(depth - 1), expression(depth - 1)
        forms = [
            "{} + {}",
            "{} - {}",
            "{} * {}",
            "{} // (abs({}) % 7 + 1)",
            "{} % (-1 - ({} & 7))",
            "{} ^ {}",
        ]
        forms += [
            "min({}, {})",
            "{} >> ({} & 7)",
            "{} << ({} & 63)",
            "int32({}) + np.uint8({})",
            "{} if a < b else {}",
        ]
        return f"({chance.choice(forms).format(a, b)})"

    def statements(depth, in_loop):
        for _ in range(chance.randint(1, 3)):
            test = f"{expression(1)} {chance.choice(['<', '<=', '==', '!='])} {expression(1)}"
            kind = chance.choice(["set", "set", "if", "for", "while", "leave"]) if depth else "set"
            inner = (
                [f"    {line}" for line in statements(depth - 1, in_loop or kind != "if")]
                if kind in ("if", "for", "while")
                else []
            )
            if kind == "set":
                yield f"{chance.choice(['a', 'b', 'c', 'own[b & 3]'])} = {expression()}"
            elif kind == "leave":
                yield f"if {test}: {chance.choice(['break', 'continue']) if in_loop else 'return'}"
            elif kind == "if":
                yield from (f"if {test} or a % 5 == 0:", *inner, "else:", f"    c = {expression()}")
            elif kind == "for":
                yield from (
                    f"for c in range({expression(0)} % 4, {expression(0)} % 9, {chance.choice([1, 2, -1])}):",
                    *inner,
                )
            else:
                yield from (
                    f"w{depth} = 0",
                    f"while w{depth} < {expression(0)} % 5:",
                    f"    w{depth} += 1",
                    *inner,
                )

    lines = [
        "a, b, c = x[i], i, 7",
        "own[:] = 1",
        *statements(3, False),
        "out[i] = a ^ b ^ c ^ own[0] ^ own[3]",
    ]
    return "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_give_what_numbas_own_compiler_does(seed):
    body, x = random_program(seed), np.random.default_rng(seed).integers(-50, 50, 96)
    ours, theirs = np.zeros(96, int), np.zeros(96, int)
    start = "def kernel(x, out):\n    i, own = cuda.grid(1), cuda.local.array(4, np.int64)\n"
    assert gv.simulate(kernel_of(start + body), 2, 48, x, ours).ok
    on_host = numba.njit(kernel_of(f"def kernel(x, out, i, own):\n{body}"))
    for i in range(96):
        on_host(x, theirs, i, np.zeros(4, int))
    assert (ours == theirs).all(), body


TYPES = ["float32", "int32", "float64", "int64", "uint16", "uint8"]


@pytest.mark.parametrize("first", TYPES)
@pytest.mark.parametrize("second", TYPES)
def test_dynamic_shared_arrays_of_any_two_types_are_the_same_bytes(first, second):
    kernel = kernel_of(f"""def kernel(x, out):
    one, other = cuda.shared.array(0, np.{first}), cuda.shared.array(0, np.{second})
    for i in range(cuda.threadIdx.x, x.shape[1], 32):
        one[i] = x[cuda.blockIdx.x, i]
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, out.shape[1], 32):
        out[cuda.blockIdx.x, i] = other[i]
""")
    x = np.random.default_rng(0).integers(1, 100, (3, 512), np.uint8).view(first)
    out = np.zeros_like(x.view(second))
    assert gv.simulate(kernel, 3, 32, x, out, shared_bytes=512).ok
    assert out.tobytes() == x.tobytes()


@pytest.mark.parametrize(
    ("lines", "kinds", "result"),
    [
        ("f[i] = 1; n[i] = 0", [], 0),
        ("f[i] = 1; n[32 + i] = 0", [], 1),
        ("f[i] = 1; n[31 - i] = 0", ["race"], None),
        ("n[32 + i] = 0", ["unwritten-shared"], None),
        ("n[i] = 0; cuda.syncthreads(); cuda.atomic.add(f, i // 2, 1.5); cuda.syncthreads()", [], 3),
    ],
)
def test_faults_are_found_across_dynamic_shared_arrays_of_two_types(lines, kinds, result):
    kernel = kernel_of(f"""def kernel(out):
    f, n, i = cuda.shared.array(0, np.float32), cuda.shared.array(0, np.int32), cuda.threadIdx.x
    {lines}
    out[i] = f[i]
""")
    out = np.full(32, 7, np.float32)
    assert [found.kind for found in gv.simulate(kernel, 1, 32, out).findings] == kinds
    assert result is None or out[0] == result
