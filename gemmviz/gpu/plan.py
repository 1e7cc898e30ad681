"""The launches of a fast rung, settled once for a shape. Only addresses, scalars and the stream change."""

import ctypes
import threading
from ctypes import c_float, c_int32, c_int64
from dataclasses import dataclass

from gemmviz.analysis.spread import invites_next_launch, usable_sms, used_tile
from gemmviz.configs import Config
from gemmviz.devices import LINE_BYTES
from gemmviz.families import PARTS_BYTES
from gemmviz.gpu.driver import Argument, Launch, TensorMap, current_gpu, kernel_for, live_device
from gemmviz.kernels.variant import (
    HELPER_THREADS,
    MAP_BYTES,
    REPACK_TILE,
    SPLITTING,
    Operands,
    Variant,
    repacked,
    repacking_variant,
    summing_variant,
    variant_for,
)
from gemmviz.problem import Problem

_WORKSPACE_ALIGNMENT = 256


@dataclass(frozen=True)
class _Matrix:
    """As a kernel reads it. Distances are in elements."""

    address: c_int64  # the kernels' own argument, which each call sets
    count: int  # 1 if the whole batch shares it
    rows: int
    cols: int
    ld: int
    step: int


class Plan:
    """For the current GPU. Of an address only the alignment counts, and of beta only whether it is 0."""

    def __init__(self, problem: Problem, config: Config, operands: Operands, sms: int = 0) -> None:
        self._problem, self._config, self._gpu = problem, config, current_gpu()
        self._device = live_device(self._gpu)
        self._variant = variant_for(config, problem, operands, self._device.cc)
        self.facts = kernel_for(self._variant, self._gpu).facts(config, config.shared_bytes)
        self.workspace_bytes = 0

        self._lock = threading.Lock()
        self._a, self._b, self._c = c_int64(), c_int64(), c_int64()
        self._alpha, self._beta = c_float(), c_float()
        self._in_workspace: list[tuple[c_int64, int]] = []
        self._maps: list[tuple[TensorMap, c_int64]] = []
        self._launches: list[Launch] = []

        a, b = (self._operand(matrix, operands) for matrix in "ab")
        size = problem.batch * problem.m * problem.n
        # The parts of a split k are written as they are, and scaled when they are added.
        c = self._reserve(4 * config.split_k * size) if config.sums_apart else self._c
        scalars = [c_float(1), c_float(0)] if config.sums_apart else [self._alpha, self._beta]
        if config.family.uses_tma:
            self._add_by_tensor_maps(a, b, c, scalars, sms or self._device.sms)
        elif config.family.splits_floats:
            self._add_by_parts(a, b, c, scalars, sms or self._device.sms)
        else:
            self._add_by_addresses(a, b, c, scalars)
        if config.sums_apart:
            summing, parts = summing_variant(problem.dtype, self._device.cc), c_int32(config.split_k)
            arguments: list[Argument] = [c, self._c, c_int64(size), parts, self._alpha, self._beta]
            self._add(summing, [-(-size // HELPER_THREADS)], arguments)

    def launch(self, a: int, b: int, c: int, workspace: int, alpha: float, beta: float, stream: int) -> None:
        with self._lock:
            self._a.value, self._b.value, self._c.value = a, b, c
            self._alpha.value, self._beta.value = alpha, beta
            for address, offset in self._in_workspace:
                address.value = workspace + offset
            for tensor_map, address in self._maps:
                tensor_map.move_to(address.value)
            for launch in self._launches:
                launch(stream)

    def _reserve(self, size: int) -> c_int64:
        self._in_workspace.append((c_int64(), self.workspace_bytes))
        self.workspace_bytes += size + -size % _WORKSPACE_ALIGNMENT
        return self._in_workspace[-1][0]

    def _add(
        self, variant: Variant, grid: list[int], arguments: list[Argument], shared: int = 0, cluster: int = 1
    ) -> None:
        kernel, block = kernel_for(variant, self._gpu), variant.config.block
        self._launches.append(kernel.bind(grid, block, shared, arguments, cluster, variant.starts_early))

    def _operand(self, matrix: str, operands: Operands) -> _Matrix:
        """The caller's own "a" or "b", or else a copy that the kernel can read."""
        problem, (_, ld, step), item = self._problem, operands.of(matrix), self._problem.element.bytes
        address, stored = (self._a, problem.stored_a) if matrix == "a" else (self._b, problem.stored_b)
        count, copies = problem.batch if step else 1, repacked(self._config, problem, operands)
        if matrix not in copies:
            return _Matrix(address, count, *stored, ld, step)
        rows, cols = stored[::-1] if copies[matrix] else stored
        padded = cols + -cols % (LINE_BYTES // item)
        copy, (tile_rows, tile_cols) = self._reserve(count * rows * padded * item), REPACK_TILE
        self._add(
            repacking_variant(problem.dtype, copies[matrix], self._device.cc),
            [-(-rows // tile_rows) * -(-cols // tile_cols), 1, count],
            [address, copy, c_int64(item * step), *map(c_int32, (rows, cols, ld, padded))],
            tile_rows * (item * tile_cols + 16),
        )
        return _Matrix(copy, count, rows, cols, padded, rows * padded if step else 0)

    def _add_by_addresses(self, a: _Matrix, b: _Matrix, c: c_int64, scalars: list[c_float]) -> None:
        problem, config = self._problem, self._config
        sizes = map(c_int32, (problem.m, problem.n, problem.k, a.ld, b.ld))
        steps = (c_int64(problem.element.bytes * matrix.step) for matrix in (a, b))
        down, across = config.tiles(problem.m, problem.n)
        grid = [down * across, config.split_k, problem.batch]
        self._add(
            self._variant, grid, [a.address, b.address, c, *sizes, *scalars, *steps], config.shared_bytes
        )

    def _add_by_parts(self, a: _Matrix, b: _Matrix, c: c_int64, scalars: list[c_float], sms: int) -> None:
        problem, config = self._problem, self._config
        (down, across), turns = config.tiles(problem.m, problem.n), -(-problem.k // config.tile_k)
        given: list[Argument] = []  # the fields of two SplitOperands, and k
        for x, rows, padded, along_k in (
            (a, problem.m, down * config.tile_m, problem.layout[0] == "n"),
            (b, problem.n, across * config.tile_n, problem.layout[1] == "t"),
        ):
            parts = self._reserve(x.count * padded * turns * config.tile_k * PARTS_BYTES)
            distances = (4 * x.ld, 4) if along_k else (4, 4 * x.ld)
            given += [x.address, parts, *map(c_int64, (rows, padded // 8, *distances, 4 * x.step))]
        given.append(c_int32(problem.k))
        threads = 4 * (down * config.tile_m + across * config.tile_n) * turns
        self._add(SPLITTING, [-(-threads // HELPER_THREADS), 1, problem.batch], given)
        jobs = down * across * config.split_k * problem.batch
        grid = [min(jobs, sms * int(self.facts["driver_blocks_per_sm"]))]
        arguments = [*given, c, c_int32(problem.batch), c_int32(config.split_k), *scalars]
        self._add(self._variant, grid, arguments, config.shared_bytes)

    def _add_by_tensor_maps(
        self, a: _Matrix, b: _Matrix, c: c_int64, scalars: list[c_float], sms: int
    ) -> None:
        problem, config, layout = self._problem, self._config, self._variant.layout
        m, n, batch, depth = problem.m, problem.n, problem.batch, LINE_BYTES // problem.element.bytes
        rows, cols = self._used_tile(sms)
        item, result = problem.element.bytes, _Matrix(c, batch, m, n, n, m * n)
        a_map = self._map(a, item, ((rows if layout[0] == "n" else 64) // config.wide, depth))
        b_map = self._map(b, item, ((cols if layout[1] == "t" else 64) // config.cluster, depth))
        c_map: Argument = ctypes.create_string_buffer(MAP_BYTES)
        if config.family.stores_by_tma and self._variant.regular:
            c_map = self._map(result, problem.element.result_bytes, (64, 16) if config.swapped else (16, 64))
        down, across = -(-m // rows), -(-n // cols)
        if config.family.sums_in_cluster:
            grid, cluster = [down * across * config.split_k, 1, batch], config.split_k
        else:  # the blocks stay, and take tile after tile
            cluster, resident = config.cluster_size, int(self.facts["driver_blocks_per_sm"])
            jobs = -(-down // config.cluster) * -(-across // config.wide) * config.split_k * batch
            grid = [cluster * min(jobs, int(resident * usable_sms(sms, cluster, resident)) // cluster)]
        turns = -(-problem.k // (config.tile_k * config.split_k))
        invites = int(invites_next_launch(down, turns, config.cluster_size))
        sizes = map(
            c_int32, (m, n, turns, config.split_k, batch, a.count - 1, b.count - 1, rows, cols, invites)
        )
        arguments = [a_map, b_map, c_map, c, *sizes, *scalars]
        self._add(self._variant, grid, arguments, config.shared_bytes, cluster)

    def _used_tile(self, sms: int) -> tuple[int, int]:
        config, layout = self._config, self._variant.layout
        form = {"swapped": config.swapped, "staged": config.family.stores_by_tma, "sms": sms}
        stored = {"a_transposed": layout[0] == "t", "b_transposed": layout[1] == "t"}
        rows, cols = used_tile(vars(self._problem) | vars(config) | form | stored)
        return int(rows), int(cols)

    def _map(self, matrix: _Matrix, item: int, box: tuple[int, int]) -> Argument:
        shape, step = (matrix.count, matrix.rows, matrix.cols), matrix.step or matrix.rows * matrix.ld
        self._maps.append((TensorMap(shape, (step, matrix.ld), item, box), matrix.address))
        return self._maps[-1][0].argument
