import numpy as np
import pytest

from gemmviz.analysis.roofline import flops, intensity, roofline
from gemmviz.analysis.traffic import traffic
from gemmviz.analysis.waves import quantisation


def test_flops_of_int32_sizes_do_not_overflow():
    assert flops(*np.full(3, 2048, np.int32)) == 17_179_869_184


def test_a_square_has_an_intensity_of_a_sixth_of_its_side():
    assert intensity(600, 600, 600) == 100
    assert intensity(600, 600, 600, "float16") == 200
    assert intensity(600, 600, 600, beta=1) == 75


def test_a_square_is_compute_bound_and_a_vector_memory_bound():
    roof = roofline("RTX 4070", [4096, 1], 4096, 4096)
    assert list(roof.bound) == ["compute", "memory"]
    assert roof.time == pytest.approx([2 * 4096**3 / 29.1e12, 4 * (4096**2 + 2 * 4096) / 504e9])


@pytest.mark.parametrize("n", [10**400, [8, 10**400], -(10**400)], ids=["one", "in a list", "negative"])
def test_a_size_that_no_float_holds_is_refused(n):
    with pytest.raises(ValueError, match="n has more than 300 digits"):
        roofline("T4", 8, n, 8)


def test_what_is_not_known_is_refused():
    with pytest.raises(ValueError, match="bfloat16 peak of T4"):
        roofline("T4", 8, 8, 8, "bfloat16")
    with pytest.raises(ValueError, match="tiles"):
        traffic("cublas", 8, 8, 8)
    with pytest.raises(ValueError, match="tiles"):
        quantisation("H200", "cublas", 8, 8)


def test_one_more_column_starts_a_new_wave():
    waves = quantisation("H200", "register-128x128x16-8x16", 12 * 128, [22 * 128, 22 * 128 + 1], 2)
    assert list(waves.blocks) == [264, 276]
    assert list(waves.waves) == [1, 2]
    assert waves.wave_efficiency == pytest.approx([1, 276 / 528])
    assert waves.tile_efficiency == pytest.approx([1, 2817 / 2944])


@pytest.mark.parametrize("seed", range(5))
def test_traffic_equals_a_count_of_the_tiled_kernels_accesses(seed):
    m, n, k, tile = (int(size) for size in np.random.default_rng(seed).integers(1, [20, 20, 20, 8]))
    in_global, in_shared = m * n, 0
    for top, left, start, y, x in np.ndindex(-(-m // tile), -(-n // tile), -(-k // tile), tile, tile):
        in_global += top * tile + y < m and start * tile + x < k
        in_global += start * tile + y < k and left * tile + x < n
        in_shared += 2 + 2 * tile
    counted = traffic(f"tiled-{tile}", m, n, k)
    assert (counted.global_bytes, counted.shared_bytes) == (4 * in_global, 4 * in_shared)
    assert traffic("naive", m, n, k).global_bytes == 4 * (2 * m * n * k + m * n)
