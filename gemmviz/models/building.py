"""`model_for` and `fit`: a model from a GPU's stored fits, from its data sheet, and from a user's runs."""

import warnings
from dataclasses import replace
from functools import lru_cache

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from gemmviz.configs import own_config
from gemmviz.datasets.schema import stated_device
from gemmviz.datasets.selection import includes_quantising, on_one_board, power_read_late
from gemmviz.devices import Device, as_listed, changed_like, find_device, listed_device, unchanged
from gemmviz.dtypes import DTYPES
from gemmviz.models.calibration import MOST_RUNS
from gemmviz.models.cases import Cases, shape_codes
from gemmviz.models.catalogue import Catalogue
from gemmviz.models.figures import UNKNOWN_GPU, completed
from gemmviz.models.fits import GpuFits, fit_gpu
from gemmviz.models.model import Model
from gemmviz.models.physics import Physics
from gemmviz.models.reach import Examples, examples_of
from gemmviz.models.records import Array, look_up, members
from gemmviz.models.runs import LEAST_RUNS, Runs, runs_of, usable
from gemmviz.models.stored import DRIVER_NAMES, REFERENCE_GPU, STUDIES, candidate_names, stored

KINDS = ("physics", "forest", "linear")
SHAPES_TO_STAND_ALONE = 48  # a family's runs of fewer shapes correct the stored fit, and do not replace it


def model_for(gpu: str | Device, runs: xr.Dataset | None = None) -> Model:
    """Gives the default model of a GPU.

    It uses the stored fit of the GPU's bundled runs, and its data sheet for the rest. Each answer's `basis`
    says which.

    Parameters
    ----------
    gpu
        A listed GPU's name, or a `Device`. A changed GPU keeps the fit of the one that it was made from.
    runs
        Runs of your own on that GPU, which correct the model. Any changes to the GPU apply on top of them.

    Examples
    --------
    >>> gv.model_for("RTX 4070").predict(4096, 4096, 4096, "cublas").basis.item()
    'data sheet'
    """
    if runs is None:
        return _without_runs(unchanged(device := find_device(gpu))).on(device)
    stated = stated_device(runs := usable(runs)) if usable(runs).sizes["run"] else None
    base = unchanged(device := stated if stated and gpu == stated.name else find_device(gpu))
    name = next(iter(runs.gpu.values), "")
    if listed_device(base.name) and listed_device(name) not in (None, listed_device(base.name)):
        raise ValueError(f"These runs are of {name}, and the model is of {base.name} alone.")
    if others := set(runs.gpu_capability.values) - {"", base.capability}:
        raise ValueError(f"These runs are of compute capability {min(others)}, unlike {base.name}.")
    measured = as_listed(stated, base) if stated else base
    return _with_runs(measured, runs).on(changed_like(measured, device))


def fit(runs: xr.Dataset, kind: str = "physics") -> Model:
    """Fits a model to one GPU's runs.

    It answers as `model_for` does with the same runs, but never uses an H200's or an H100's bundled runs for
    the kernels that yours hold. So you can test it on those.

    Parameters
    ----------
    runs
        A dataset with at least eight runs that are ok.
    kind
        "physics", or the paper's "forest" or "linear".

    Examples
    --------
    >>> model = gv.fit(gv.load("h100"), kind="linear")
    >>> model.gpu, model.has_power
    ('NVIDIA H100 80GB HBM3', True)
    """
    if kind not in KINDS:
        raise ValueError(f"Unknown kind {kind!r}: use one of {', '.join(KINDS)}.")
    if (good := usable(runs)).sizes["run"] < LEAST_RUNS:
        raise ValueError(
            f"Too little data: a model needs at least {LEAST_RUNS} timed runs that are ok and on random "
            f"inputs, and {good.sizes['run']} of these {runs.time.size} are. Measure or import more."
        )
    measured = _learnt_from(good, device := stated_device(good), kind)
    catalogue = Catalogue((examples := examples_of(measured)).kinds, device)
    if kind != "physics":
        from gemmviz.models.paper import PaperModel  # it loads scikit-learn, which takes a second

        estimator: PaperModel | Physics = PaperModel(measured, device, kind)
    elif device is None or device.name in STUDIES:
        estimator = Physics(device or UNKNOWN_GPU, [fits_of(good, measured, device)], measured.has_power)
    else:
        estimator = _corrected(device, good, _offered(examples).as_queried(measured))
        estimator.has_power = measured.has_power
        catalogue.compiled, catalogue.spare = _offered(examples).compiled, _offered(examples).spare
    return Model(kind, str(good.gpu.values[0]), estimator, catalogue, [examples], good)


def fits_of(runs: xr.Dataset, measured: Runs, device: Device | None, fitted: Array | None = None) -> GpuFits:
    """From these runs alone. Formulas are fitted to all of them, unless `fitted` chooses some."""
    gpu, idle = completed(device), float(runs.idle_power.to_series().median())
    if np.isfinite(measured.power).any() and not (device and device.power_limit > 0):
        gpu = replace(gpu, power_limit=1.25 * float(np.nanmax(measured.power)))
    rows = np.ones(len(measured), bool) if fitted is None else fitted
    with threadpool_limits(1, "blas"):  # on matrices this small, its threads only get in each other's way
        return fit_gpu(measured, gpu, idle, rows, trusted=not power_read_late(runs).any())


def _learnt_from(runs: xr.Dataset, gpu: Device | None, kind: str = "physics") -> Runs:
    if late := power_read_late(runs).sum():
        warnings.warn(
            f"The power of {late:,} runs was not read under their kernel's load, so much of it is idle "
            "power. The readings nearest idle are left out; predicted power and energy may still be too low.",
            stacklevel=3,
        )
    found, apart = runs_of(on_one_board(runs)), includes_quantising(runs) & (kind == "physics")
    quantising = Physics(gpu or UNKNOWN_GPU, []).quantising_time(found) if apart.any() else 0
    product = np.maximum(1 - apart * quantising / found.time, 0.1)  # its share of the time
    return replace(found, time=product * found.time, sustained_time=product * found.sustained_time)


def _corrected(gpu: Device, runs: xr.Dataset, measured: Runs) -> Physics:
    """A family is fitted afresh if no stored fit knows it, or if it has many runs and no bundled ones."""
    alone = ~_is_ours(measured)
    for rows in members(measured.family).values():
        many = len(rows) > MOST_RUNS or len(set(shape_codes(measured[rows]))) >= SHAPES_TO_STAND_ALONE
        alone[rows] = alone[rows].any() or (many and gpu.name not in STUDIES)
    bundled = [stored(name) for name in STUDIES if gpu == find_device(name)]
    physics = Physics(gpu, [fits_of(runs, measured, gpu, alone), *bundled])
    if not alone.all():
        physics.calibrate(measured[~alone])
    return physics


def _is_ours(cases: Cases) -> Array:
    named = look_up(cases.config, lambda name: own_config(name) is not None, bool)
    return named & np.isin(cases.dtype, list(DTYPES)) & (cases.kernel != "other")


@lru_cache(maxsize=64)
def _without_runs(gpu: Device) -> Model:
    bundled = next((name for name in STUDIES if gpu == find_device(name)), None)
    own, examples = ([stored(bundled)], [stored(bundled, Examples)]) if bundled else ([], [])
    name = DRIVER_NAMES[bundled] if bundled else gpu.name
    return Model("physics", name, Physics(gpu, own), _offered().on(gpu), examples, None, bundled, True)


def _with_runs(gpu: Device, runs: xr.Dataset) -> Model:
    measured, plain = _learnt_from(runs, gpu), _without_runs(gpu)
    if len(measured) < LEAST_RUNS and not _is_ours(measured).any():
        raise ValueError(
            "No run here is a successful one of cuBLAS or of gemmviz's kernels. If yours are of cuBLAS or "
            f"PyTorch, give the table a column 'kernel' that says cublas. Others need {LEAST_RUNS} runs."
        )
    catalogue = _offered(examples := examples_of(measured)).on(gpu)
    estimator, everything = _corrected(gpu, runs, catalogue.as_queried(measured)), [*plain.examples, examples]
    return replace(plain, estimator=estimator, catalogue=catalogue, examples=everything, own_runs=runs)


@lru_cache(maxsize=2)
def _offered(*own: Examples) -> Catalogue:
    """The configs of the H200's studies, of the user's runs, and those that `gemm` chooses among."""
    ran = Cases.joined(*(examples.kinds for examples in (stored(REFERENCE_GPU, Examples), *own)))
    return Catalogue(
        ran, None, [x for gpus in candidate_names().values() for names in gpus.values() for x in names]
    )
