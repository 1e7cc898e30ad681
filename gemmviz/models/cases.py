"""A case is one kernel on one problem. Runs and queries both become cases, which the models read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gemmviz.configs import own_config
from gemmviz.datasets.schema import CONFIG_PARAMETERS
from gemmviz.dtypes import DTYPES, item_bytes, on_tensor_cores
from gemmviz.families import FAMILIES, OWN, Family
from gemmviz.models.records import Array, Columns, Record, groups, look_up

PROBLEM_COLUMNS = ("m", "n", "k", "dtype", "layout", "alpha", "beta", "batch", "cache")
QUERY_COLUMNS = (*PROBLEM_COLUMNS, "config")
KERNEL_NUMBERS = (*CONFIG_PARAMETERS, "registers", "spill_bytes")
SPARE_REGISTERS = 56  # that a fast kernel usually has beside those that hold a thread's part of C
TRACED, COMPILED = "traced", "compiled"  # the families of users' kernels: from source, and from machine code


@dataclass(eq=False)
class Cases(Record):
    """Made by `cases_from`. Numbers are floats, and NaN where they are not known."""

    # How the matrices lie in memory.
    item: Array  # bytes of an element of A or B
    result_item: Array
    tensor: Array  # tensor cores multiply them
    a_transposed: Array
    b_transposed: Array
    a_alignment: Array  # the largest power of two that divides the address of every row
    b_alignment: Array
    c_alignment: Array

    m: Array
    n: Array
    k: Array
    dtype: Array
    layout: Array
    alpha: Array
    beta: Array
    batch: Array
    cache: Array
    sm_partition: Array

    kernel: Array
    config: Array
    tile_m: Array
    tile_n: Array
    tile_k: Array
    warp_m: Array
    warp_n: Array
    thread_m: Array
    thread_n: Array
    stages: Array
    split_k: Array
    threads: Array
    shared_bytes: Array
    registers: Array
    spill_bytes: Array
    registers_estimated: Array
    profile: Array  # a KernelProfile from a trace, or None

    @cached_property
    def cold(self) -> Array:
        return np.asarray(self.cache == "cold")

    @cached_property
    def reads_c(self) -> Array:
        return np.abs(self.beta) > 0

    @cached_property
    def work(self) -> Array:
        """Multiply-adds."""
        return self.batch * self.m * self.n * self.k

    @cached_property
    def operand_bytes(self) -> Array:
        return self.batch * (self.m + self.n) * self.k * self.item

    @cached_property
    def result_bytes(self) -> Array:
        return self.batch * self.m * self.n * self.result_item

    @cached_property
    def footprint(self) -> Array:
        return self.operand_bytes + self.result_bytes

    @property
    def operand_alignment(self) -> Array:
        return np.minimum(self.a_alignment, self.b_alignment)

    @property
    def alignment(self) -> Array:
        return np.minimum(self.operand_alignment, self.c_alignment)

    @cached_property
    def hidden(self) -> Array:
        """Whether nothing is known of the kernel's insides, as with cuBLAS and most imported runs."""
        return ~((self.tile_m > 0) & (self.tile_n > 0))

    @cached_property
    def traced(self) -> Array:
        return self.profile.astype(bool)

    @cached_property
    def splits_floats(self) -> Array:
        return self.has(lambda family: family.splits_floats)

    @property
    def narrow(self) -> Array:
        """Whether the rows' alignment calls for the kernel's slower form."""
        return (
            (self.has(lambda family: "a" in family.fast_if_aligned) & (self.operand_alignment < 16))
            | (self.has(lambda family: "c" in family.fast_if_aligned) & (self.c_alignment < 16))
            | (self.has(lambda family: family.stores_by_tma) & self.reads_c)
        )

    @cached_property
    def family(self) -> Array:
        """Such as "cublas float16": the kernels that share trees, and that are looked up together."""
        # A user's kernels have nothing in common, so each is a family.
        kernel = np.where(self.kernel == OWN.name, self.config, self.kernel)
        kernel = np.where(self.traced, np.where(self.registers_estimated, TRACED, COMPILED), kernel)
        index, firsts = groups(kernel, self.dtype)
        return np.array(list(map(_family_name, kernel[firsts], self.dtype[firsts])), "O")[index]

    @property
    def query(self) -> Columns:
        """The arguments that ask for these cases."""
        sizes = {name: getattr(self, name).astype(np.int64) for name in ("m", "n", "k", "batch")}
        return {name: getattr(self, name) for name in QUERY_COLUMNS} | sizes

    def with_sizes(self, m: Array, n: Array, k: Array) -> "Cases":
        stated = (*QUERY_COLUMNS, *KERNEL_NUMBERS, "kernel", "sm_partition", "registers_estimated", "profile")
        return cases_from({name: getattr(self, name) for name in stated} | {"m": m, "n": n, "k": k})

    @cached_property
    def _kernel_numbers(self) -> Array:
        return look_up(self.kernel, lambda name: [*FAMILIES, name].index(name), int)

    def has(self, trait: Callable[[Family], bool]) -> Array:
        """Whether the kernel's record in FAMILIES has the trait. Another tool's kernel has none."""
        return np.array([*map(trait, FAMILIES.values()), False], bool)[self._kernel_numbers]


def cases_from(columns: Columns) -> Cases:
    """From the query's columns and any of the kernel's. An unknown layout counts as nn."""
    m, n, k, dtype, layout = (columns[name] for name in ("m", "n", "k", "dtype", "layout"))
    a_transposed, b_transposed = (layout == "tn") | (layout == "tt"), (layout == "nt") | (layout == "tt")
    item, result_item, tensor = look_up(dtype, _storage_of).reshape(-1, 3).T
    unstated = dict.fromkeys(KERNEL_NUMBERS, np.full(len(m), np.nan)) | {"profile": np.full(len(m), None)}
    unstated |= {"sm_partition": np.zeros(len(m)), "registers_estimated": np.zeros(len(m), bool)}
    rows = [np.where(a_transposed, m, k) * item, np.where(b_transposed, k, n) * item, n * result_item]
    storage = (item, result_item, tensor > 0, a_transposed, b_transposed, *alignment_of(np.array(rows)))
    return Cases(*storage, **unstated | columns)


def _storage_of(dtype: str) -> tuple[int, int, bool]:
    result = DTYPES[dtype].result if dtype in DTYPES else dtype
    return item_bytes(dtype), item_bytes(result), on_tensor_cores(dtype)


def _family_name(kernel: str, dtype: str) -> str:
    """The two 16-bit types run the same code."""
    dtype = "float16" if dtype == "bfloat16" else dtype
    return kernel if kernel in (TRACED, COMPILED) else f"{kernel} {dtype}"


@lru_cache(maxsize=65536)
def code_of(config: str) -> str:
    """Configs that differ only in what the launch sets, or in their 16-bit type, run the same main loop."""
    return re.sub(r"-(unused|split)\d+|-bf16", "", config) if own_config(config) else config


def alignment_of(size: Array) -> Array:
    """The largest power of two that divides a size in bytes."""
    whole = size.astype(np.int64)
    return (whole & -whole).astype(float)


def shape_codes(cases: Cases) -> Array:
    """One number for all shapes whose m, n and k each round to the same half power of two."""
    m, n, k = np.round(2 * np.log2([cases.m, cases.n, cases.k])).astype(np.int64)
    return (m * 256 + n) * 256 + k


def shape_groups(cases: Cases) -> Array:
    """Those numbers, counted from 0."""
    return np.unique(shape_codes(cases), return_inverse=True)[1]
