"""Remakes the stored fits of the GPUs that have bundled runs, and the list of `gemm`'s candidates."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import xarray as xr

from gemmviz.datasets.schema import stated_device
from gemmviz.datasets.selection import on_one_board
from gemmviz.models import stored
from gemmviz.models.building import fits_of
from gemmviz.models.fits import Fit, GpuFits
from gemmviz.models.reach import Examples, examples_of
from gemmviz.models.runs import runs_of, usable
from studies.candidates import short_lists

CREDIT_FOR_ALL = (
    "Fitted by studies/fits to measurements from ai-dynamo/aiconfigurator at 095f58a5 (Apache-2.0), "
    "sitar-lab/NeuSight (MIT), casys-kaist/LLMServingSim at 5daddb21 (MIT) and gemmviz's own H100 and H200."
)


def write(gpu: str, record: GpuFits | Examples, credit: str) -> None:
    """In the form that `stored` reads."""
    arrays: dict[str, Any] = {"credit": credit}

    def plain(value: Any) -> object:
        if is_dataclass(value):
            return {"record": type(value).__name__} | {f.name: getattr(value, f.name) for f in fields(value)}
        if value.dtype == object:
            return {"objects": value.tolist()}
        arrays[name := str(len(arrays))] = value
        return {"array": name}

    text = json.dumps(record, default=plain).encode()
    np.savez_compressed(stored.path_of(gpu, type(record)), json=np.frombuffer(text, np.uint8), **arrays)
    stored.stored.cache_clear()


def bundled_runs(gpu: str) -> xr.Dataset:
    return usable(xr.concat(stored.studies_of(gpu), "run"))


def store(gpu: str, runs: xr.Dataset) -> None:
    credit = f"Fitted by studies/fits to gemmviz's own runs of an {gpu}."
    measured = runs_of(on_one_board(runs))
    # The H200's fit saw every candidate, and predicts the H100's fast rungs better than their few runs do.
    fitted = (gpu == stored.REFERENCE_GPU) | ~measured.has(lambda family: family.is_fast_rung)
    write(gpu, fits_of(runs, measured, stated_device(runs), fitted), credit)
    write(gpu, examples_of(measured), credit)
    print(f"{gpu}: {len(measured):,} runs in {stored.path_of(gpu, GpuFits).stat().st_size / 1e6:.1f} MB")


def store_for_all_gpus(fits: dict[str, Fit]) -> None:
    """Replaces these of the fits that serve every GPU."""
    exists = stored.path_of(stored.ALL_GPUS, GpuFits).exists()
    others = stored.stored(stored.ALL_GPUS).fits if exists else {}
    write(stored.ALL_GPUS, GpuFits(None, others | fits, {}), CREDIT_FOR_ALL)


def main() -> None:
    for gpu in stored.STUDIES:
        store(gpu, bundled_runs(gpu))
    (stored.FOLDER / "candidates.json").write_text(json.dumps(short_lists(), indent=1) + "\n")


if __name__ == "__main__":
    main()
