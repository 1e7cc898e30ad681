"""Compiles kernels to machine code, in parallel, into a cache named by content. Needs no GPU."""

import gc
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
from platformdirs import user_cache_path

from gemmviz.compiling.cubin import Binary, assemble
from gemmviz.compiling.kernels import ptx_for, values_of
from gemmviz.compiling.toolkit import BuildError, child_environment, tool_version
from gemmviz.datasets.files import replace_file
from gemmviz.gpu import cutlass
from gemmviz.kernels.own import OwnKernel
from gemmviz.kernels.variant import SMALL_SIDE, Variant
from gemmviz.problem import Problem

_PACKAGE = Path(__file__).parents[1]
# Users' kernels are never stored, since a pickle does not hold all the code that they call.
_in_memory: dict[Variant, Binary] = {}


@cache
def compiler_versions() -> str:
    return f"numba-cuda {metadata.version('numba-cuda')}, CUDA {tool_version('ptxas')}"


@cache
def _numba_toolchain() -> str:
    sources = sorted((_PACKAGE / "kernels").glob("*.py"))
    sources += [_PACKAGE / name for name in ("configs.py", "dtypes.py", "families.py")]
    source_hash = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    # Numba compiles bytecode, which differs between versions of Python.
    return f"{compiler_versions()} {metadata.version('numba')} {sys.implementation.cache_tag} {source_hash}"


def _cache_file(variant: Variant) -> Path:
    toolchain = cutlass.toolchain() if variant.config.family.uses_cutlass else _numba_toolchain()
    folder = Path(os.environ.get("GEMMVIZ_CACHE") or user_cache_path("gemmviz"))
    return folder / f"{hashlib.sha256(f'{variant}{toolchain}'.encode()).hexdigest()[:24]}.kernel"


def remember(binaries: Mapping[Variant, Binary]) -> None:
    """Takes over what another process has built."""
    _in_memory.update(binaries)


def _cached(variant: Variant) -> Binary | None:
    if variant in _in_memory or isinstance(variant.config, OwnKernel):
        return _in_memory.get(variant)
    try:
        facts, _, cubin = _cache_file(variant).read_bytes().partition(b"\n")
        return Binary(**json.loads(facts) | {"cubin": cubin})
    except (OSError, ValueError, TypeError):
        return None


def build(variant: Variant) -> Binary:
    if binary := _cached(variant):
        return binary
    if isinstance(variant.config, OwnKernel):
        return assemble(own_ptx(variant))
    if variant.config.family.uses_cutlass:
        binary = cutlass.build_cutlass(variant)
    else:
        from gemmviz.kernels.ladder import ptx_of

        binary = assemble(ptx_of(variant), variant.config.shared_bytes)
    with suppress(OSError):  # a full or read-only disk only costs another build
        path = _cache_file(variant)
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, json.dumps(asdict(binary) | {"cubin": None}).encode() + b"\n" + binary.cubin)
    return binary


def own_ptx(variant: Variant) -> str:
    own: Any = variant.config
    # Any sizes of the variant's kind give the same code. A grid of 0 leaves Numba's own loops.
    values = values_of(own.roles, Problem(2, 2, 2, layout=variant.layout), flat=own.flat)
    grid = own.plain_loops * (1 if variant.regular else 2 * SMALL_SIDE)
    return ptx_for(pickle.loads(own.pickled), values, variant.cc, [grid], own.threads)


def _outcome(variant: Variant) -> Binary | BuildError:
    try:
        return build(variant)
    except BuildError as error:
        return error


def _build_apart(variants: list[Variant]) -> dict[Variant, Binary | BuildError]:
    """Numba compiles under one lock, so building in parallel takes processes."""
    if variants[0].config.family.uses_cutlass:
        return {variant: _outcome(variant) for variant in variants}
    with tempfile.TemporaryDirectory() as folder:
        answers = Path(folder, "built.pickle")
        command = [sys.executable, "-m", __name__, str(answers)]
        subprocess.run(command, input=pickle.dumps(variants), env=child_environment(), capture_output=True)
        outcomes = pickle.loads(answers.read_bytes()) if answers.exists() else map(_outcome, variants)
    built = dict(zip(variants, outcomes, strict=True))
    remember({v: b for v, b in built.items() if isinstance(v.config, OwnKernel) and isinstance(b, Binary)})
    return built


def build_all(
    variants: Iterable[Variant], on_built: Callable[[int, int], None] = lambda done, total: None
) -> dict[Variant, Binary | BuildError]:
    """Each variant's binary, or the reason that it has none."""
    cached = {variant: _cached(variant) for variant in dict.fromkeys(variants)}
    built: dict[Variant, Binary | BuildError] = {
        variant: binary for variant, binary in cached.items() if binary
    }
    missing = [variant for variant in cached if variant not in built]
    numba = [variant for variant in missing if variant.config.family.in_numba]
    workers = joblib.cpu_count()  # those allotted, which on a cluster's node are not all
    size = min(-(-len(numba) // workers), 6) or 1  # a batch shares the cost of importing Numba
    batches = [[variant] for variant in missing if variant.config.family.uses_cutlass]
    batches += [numba[first : first + size] for first in range(0, len(numba), size)]
    pool = ThreadPoolExecutor(workers)
    try:
        for batch in as_completed([pool.submit(_build_apart, batch) for batch in batches]):
            built |= batch.result()
            on_built(len(built), len(cached))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return built


def build_ahead(needed: list[Variant], others: Iterable[Variant]) -> None:
    """Unless the needed ones are built, builds them, and with them up to three variants for each core."""
    if missing := [variant for variant in needed if not _cached(variant)]:
        wanted = [variant for variant in dict.fromkeys([*missing, *others]) if not _cached(variant)]
        built = build_all(wanted[: max(3 * joblib.cpu_count(), len(missing))])
        remember({variant: binary for variant, binary in built.items() if isinstance(binary, Binary)})


if __name__ == "__main__":
    gc.disable()  # it would slow Numba, and this process soon ends
    wanted = pickle.load(sys.stdin.buffer)
    Path(sys.argv[1]).write_bytes(pickle.dumps([_outcome(variant) for variant in wanted]))
