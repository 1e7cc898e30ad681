"""The configs that a model can be asked about, and how a query becomes cases."""

import math
import re
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gemmviz.analysis.counts import parse_counts
from gemmviz.configs import own_config, parse_config
from gemmviz.datasets.schema import CONFIG_PARAMETERS, config_fields
from gemmviz.devices import MAX_REGISTERS_PER_THREAD, REGISTERS_PER_SM, WARP_SIZE, Device
from gemmviz.dtypes import DEFAULT_DTYPE, DTYPES, dtype_named, parse_dtype
from gemmviz.families import KERNEL_DTYPES, has_trait
from gemmviz.models.cases import Columns, factorize, look_up, take, with_storage, with_trait
from gemmviz.problem import Problem, parse_cache, parse_layout

FITTED_CAPABILITY = (9, 0)  # of the H200, whose runs give other GPUs their registers and coefficients
_USUAL_SPARE_REGISTERS = 56  # beside those that hold a thread's part of C


def code_of(name: str) -> str:
    """Configs that differ only in what the launch sets, or in their 16-bit type, run the same main loop."""
    return re.sub(r"-(unused|split)\d+|-bf16", "", name) if own_config(name) else name


@dataclass(frozen=True)
class Entry:
    name: str
    kernel: str
    parameters: tuple[float, ...]  # the schema's CONFIG_PARAMETERS
    dtypes: tuple[str, ...]  # as measured, the usual one first
    layouts: dict[str, str]  # the usual one of each dtype, where that is not nn


class Catalogue:
    def __init__(self, measured: Columns, device: Device | None) -> None:
        self.device, self._from_elsewhere = device, False
        self.entries: dict[str, Entry] = {}
        parameters = np.column_stack([measured[name] for name in CONFIG_PARAMETERS])
        for name, rows in (
            pd.Series(measured["config"]).groupby(measured["config"], sort=False).indices.items()
        ):
            dtypes, layouts = (
                Counter(measured["dtype"][rows]),
                Counter(zip(measured["dtype"][rows], measured["layout"][rows], strict=True)),
            )
            self.entries[str(name)] = Entry(
                name=str(name),
                kernel=measured["kernel"][rows[0]],
                parameters=tuple(parameters[rows[0]]),
                dtypes=tuple(sorted(dtypes, key=lambda dtype: (dtype != DEFAULT_DTYPE, -dtypes[dtype]))),
                layouts={
                    dtype: layout
                    for (dtype, layout), _ in layouts.most_common()[::-1]
                    if layout and (dtype, "nn") not in layouts
                },
            )
        self._dtypes = set(measured["dtype"])

        counted = take(measured, measured["registers"] > 0)
        binaries = look_up(counted["config"], _binary_of, object)
        resources = list(zip(counted["registers"], np.nan_to_num(counted["spill_bytes"]), strict=True))
        self._compiled: dict[str, dict[int, tuple[float, float]]] = {}
        for binary, form, used in zip(binaries, _forms(counted).tolist(), resources, strict=True):
            self._compiled.setdefault(binary, {})[form] = used

    def on(self, device: Device) -> "Catalogue":
        """The same configs for a GPU that did not run them, and may lack what some need."""
        moved = copy(self)
        moved.device, moved._from_elsewhere = device, True
        return moved

    def entry(self, config: object) -> Entry:
        if config is None:
            if len(self.entries) > 1:
                raise ValueError(
                    f"The runs hold several configs, so name one with config=: {self._listing()}."
                )
            return next(iter(self.entries.values()))
        if str(config) in self.entries:
            return self.entries[str(config)]
        try:
            parsed = parse_config(config)
        except ValueError as error:
            if all(map(own_config, self.entries)):
                raise
            raise ValueError(f"{error} The runs hold {self._listing()}.") from None
        if parsed.name in self.entries:
            return self.entries[parsed.name]
        fields = config_fields(parsed)
        parameters = tuple(float(fields.get(name, math.nan)) for name in CONFIG_PARAMETERS)
        return Entry(parsed.name, parsed.kernel, parameters, (parsed.usual_dtype,), {})

    def _listing(self) -> str:
        names = list(self.entries)
        return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")

    def dtype(self, given: object) -> str:
        if isinstance(given, str) and given in self._dtypes:
            return given
        dtype = parse_dtype(given)
        if self._from_elsewhere and self.device and self.device.cc < DTYPES[dtype].capability:
            raise ValueError(parse_config("cublas").refusal(Problem(1, 1, 1, dtype), self.device))
        if dtype not in (*self._dtypes, *KERNEL_DTYPES):
            raise ValueError(f"The runs hold no {dtype}: use one of {', '.join(sorted(self._dtypes))}.")
        return dtype

    def cases(
        self,
        m: ArrayLike,
        n: ArrayLike,
        k: ArrayLike,
        config: object,
        dtype: object,
        layout: object,
        alpha: ArrayLike,
        beta: ArrayLike,
        batch: ArrayLike = 1,
        cache: object = "warm",
    ) -> tuple[Columns, tuple[int, ...]]:
        """A flat case for each element of the broadcast arguments, and their shape."""
        given = {
            **{
                name: parse_counts(name, size)
                for name, size in (("m", m), ("n", n), ("k", k), ("batch", batch))
            },
            **{name: _scalars(name, value) for name, value in (("alpha", alpha), ("beta", beta))},
            **{
                name: np.asarray(value, object)
                for name, value in (
                    ("config", config),
                    ("dtype", dtype),
                    ("layout", layout),
                    ("cache", cache),
                )
            },
        }
        try:
            shape = np.broadcast_shapes(*(values.shape for values in given.values()))
        except ValueError:
            shapes = ", ".join(f"{name} {values.shape}" for name, values in given.items() if values.shape)
            raise ValueError(f"These arrays do not broadcast: {shapes}. Give them one length.") from None
        if 0 in shape:
            raise ValueError("The query is empty: give at least one size and config.")
        cases = {name: np.broadcast_to(values, shape).ravel() for name, values in given.items()}

        index, names = factorize(_in_asked_dtype(cases["config"], cases["dtype"]))
        entries = [self.entry(None if pd.isna(name) else name) for name in names]
        cases["config"] = np.array([entry.name for entry in entries], object)[index]
        cases["kernel"] = np.array([entry.kernel for entry in entries], object)[index]
        cases |= _parameters(entries, index)
        cases["dtype"] = _filled(
            cases["dtype"], self.dtype, np.array([entry.dtypes[0] for entry in entries], object)[index]
        )
        dtype_index, dtypes = factorize(cases["dtype"])
        usual = np.array([[entry.layouts.get(dtype, "nn") for dtype in dtypes] for entry in entries], object)
        cases["layout"] = _filled(cases["layout"], parse_layout, usual[index, dtype_index])
        cases["cache"] = look_up(cases["cache"], parse_cache, object)
        cases["sm_partition"] = np.zeros(len(index))
        cases["inputs"] = np.full(len(index), "random", object)
        cases = with_storage(cases)
        return cases | self._registers(cases, entries, index), shape

    def as_queried(self, runs: Columns) -> Columns:
        """Other runs as a query would describe them: without what only building their kernels reveals."""
        index, names = factorize(runs["config"])
        theirs = Catalogue(runs, self.device).entries
        entries = [self.entry(name) if own_config(name) else theirs[name] for name in names]
        return runs | _parameters(entries, index) | self._registers(runs, entries, index)

    def _registers(self, cases: Columns, entries: list[Entry], index: np.ndarray) -> Columns:
        """Those of the same compiled kernel in the runs, and otherwise an estimate."""
        rows, keys = factorize(index * 8 + _forms(cases))
        table = np.array([self._resources(entries[key // 8], key % 8) for key in keys], float)[rows]
        recompiled = self._from_elsewhere and self.device is not None and self.device.cc != FITTED_CAPABILITY
        estimated = (table[:, 2] > 0) | (recompiled & (table[:, 0] > 0))
        return {"registers": table[:, 0], "spill_bytes": table[:, 1], "registers_estimated": estimated}

    def _resources(self, entry: Entry, form: int) -> tuple[float, float, bool]:
        forms = self._compiled.get(_binary_of(entry.name), {})
        if form in forms:
            return *forms[form], False
        if forms:
            return *forms[min(forms, key=lambda other: other ^ form)], True
        outputs, threads = _outputs(entry), entry.parameters[CONFIG_PARAMETERS.index("threads")]
        if math.isnan(outputs):
            return math.nan, 0, False
        teaching = has_trait(entry.kernel, lambda family: family.teaching)
        spare = WARP_SIZE - 1 if teaching else _USUAL_SPARE_REGISTERS
        relatives = [
            (abs(math.log(_outputs(other) / outputs)), registers - _outputs(other))
            for other in (self.entries.values() if self._compiled else ())
            if (other.kernel, other.dtypes) == (entry.kernel, entry.dtypes) and _outputs(other) > 0
            for registers, _ in self._compiled.get(_binary_of(other.name), {}).values()
        ]
        if relatives:
            spare = int(np.median([extra for gap, extra in relatives if gap == min(relatives)[0]]))
        # The compiler spills before it lets a block outgrow an SM, whose warps get registers in fours.
        room = REGISTERS_PER_SM // (4 * WARP_SIZE * math.ceil(threads / (4 * WARP_SIZE))) // 8 * 8
        return min(math.ceil(outputs) + spare, room, MAX_REGISTERS_PER_THREAD), 0, True

    def refusals(self, cases: Columns) -> np.ndarray:
        """For each case, why its config cannot run it on this GPU, or ""."""
        aligned = [cases[f"{matrix}_alignment"] >= 16 for matrix in "abc"]
        kind = factorize(cases["config"])[0] * 64 + factorize(cases["dtype"])[0]
        kind = 2 * (4 * kind + 2 * cases["a_transposed"] + cases["b_transposed"]) + (cases["batch"] > 1)
        _, firsts, kinds = np.unique(
            4 * kind + 2 * (aligned[0] & aligned[1]) + aligned[2], return_index=True, return_inverse=True
        )
        return np.array([self._refusal(cases, row) for row in firsts], object)[kinds]

    def _refusal(self, cases: Columns, row: int) -> str:
        name, dtype = cases["config"][row], cases["dtype"][row]
        config, dtypes = own_config(name), self.entry(name).dtypes
        if dtype not in dtypes and (config is None or config.dtype):
            return f"{name} computes in {dtypes[0]}, not {dtype}: choose a {dtype} config."
        # Other tools' runs of a library can have types and layouts that ours refuses.
        as_ours = config and (
            config.dtype == dtype or (dtype in DTYPES and self.entry(name).layouts.get(dtype) == "nt")
        )
        lacking = self.device and dtype in DTYPES and self.device.cc < DTYPES[dtype].capability
        if config is None or not (as_ours or (lacking and self._from_elsewhere)) or self.device is None:
            return ""
        m, n, k, batch = (int(cases[size][row]) for size in ("m", "n", "k", "batch"))
        return config.refusal(Problem(m, n, k, dtype, cases["layout"][row], batch=batch), self.device) or ""


def _in_asked_dtype(configs: np.ndarray, dtypes: np.ndarray) -> np.ndarray:
    """A family's bare name stands for its usual config in whichever of its types is asked for."""
    bare = look_up(
        configs, lambda name: isinstance(name, str) and has_trait(name, lambda family: family.repacks), bool
    )
    if not (bare := bare & pd.notna(dtypes)).any():
        return configs
    named = configs.copy()
    for name in set(configs[bare]):
        rows = bare & (configs == name)
        named[rows] = look_up(
            dtypes[rows],
            lambda dtype, name=name: parse_config(name).in_dtype(dtype_named(str(dtype))).name,
            object,
        )
    return named


def _parameters(entries: list[Entry], index: np.ndarray) -> Columns:
    table = np.array([entry.parameters for entry in entries], float).T[:, index]
    return dict(zip(CONFIG_PARAMETERS, table, strict=True))


def _binary_of(name: str) -> str:
    return re.sub(r"-unused\d+$", "", name)


def _outputs(entry: Entry) -> float:
    """The elements of C that a thread holds."""
    known = dict(zip(CONFIG_PARAMETERS, entry.parameters, strict=True))
    return known["tile_m"] * known["tile_n"] / known["threads"] if known["threads"] else math.nan


def narrow_form(cases: Columns, others: np.ndarray | bool = False) -> np.ndarray:
    """Whether the rows' alignment calls for a kernel's slower form. `others` marks more that have one."""
    operands = np.minimum(cases["a_alignment"], cases["b_alignment"]) >= 16
    result = cases["c_alignment"] >= 16
    of_operands = with_trait(cases, lambda family: "a" in family.fast_if_aligned) | others
    of_result = with_trait(cases, lambda family: "c" in family.fast_if_aligned) | others
    stores_whole_tiles = with_trait(cases, lambda family: family.stores_by_tma)
    return (of_operands & ~operands) | (of_result & ~result) | (stores_whole_tiles & cases["reads_c"])


def _forms(cases: Columns) -> np.ndarray:
    """Which of a config's eight compiled forms runs: by alignment, and by layout."""
    return 4 * narrow_form(cases) + 2 * cases["a_transposed"] + cases["b_transposed"]


def _scalars(name: str, given: ArrayLike) -> np.ndarray:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ValueError(f"{name} must be a finite number, not {given!r:.60}.")
    return values.astype(float)


def _filled(given: np.ndarray, parse: Callable[[object], str], usual: np.ndarray) -> np.ndarray:
    """The parsed values, with each config's usual one where none is given."""
    parsed = look_up(given, lambda value: "" if pd.isna(value) else parse(value), object)
    return np.where(parsed == "", usual, parsed)
