"""Other tools' measurements as datasets. Each format has a module, and is told by its content."""

from collections.abc import Sequence

import xarray as xr

from gemmviz.datasets.files import PathLike
from gemmviz.datasets.origin import Origin, full_path, with_origin
from gemmviz.datasets.readers import cutlass, exported, gpperf, kernel_tuner, neusight, typed
from gemmviz.datasets.readers.numbers import FLOPS, SECONDS, fold
from gemmviz.datasets.readers.source import open_source
from gemmviz.datasets.readers.table import Hints
from gemmviz.devices import Device
from gemmviz.dtypes import parse_dtype
from gemmviz.shapes import parse_shape

_FORMATS = (kernel_tuner, exported, cutlass, gpperf, neusight)


def read(
    path: PathLike,
    *,
    gpu: str | Device | None = None,
    unit: str | None = None,
    shape: Sequence[int] | str | int | None = None,
    dtype: object = None,
    decimal: str | None = None,
    time_column: str | None = None,
    sheet: str | None = None,
) -> xr.Dataset:
    """Runs from cutlass_profiler, Kernel Tuner, NVBench, NeuSight, GPPerf, or a table as CSV, TSV or xlsx.

    The keywords supply what the file does not say, and an error names the one that is needed: the `unit` of
    time, the `shape` (m, n, k), the `decimal` mark, and so on. A row that failed or cannot be read is kept,
    with a `status` other than "ok" and its line in `reason`.
    """
    if gpu is not None and not (isinstance(gpu, Device) or isinstance(gpu, str) and gpu.strip()):
        raise ValueError(f"gpu must be a name or a gemmviz.Device, not {gpu!r}.")
    if unit is not None and (unit := fold(str(unit)).replace("op/s", "ops")) not in SECONDS | FLOPS:
        raise ValueError(f'unit must be "s", "ms", "us", "ns", "gflops" or "tflops", not {unit!r}.')
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    sizes = None if shape is None else parse_shape(shape)
    hints = Hints(gpu, unit, sizes, None if dtype is None else parse_dtype(dtype), decimal, time_column)
    source = open_source(path, sheet)
    runs = next((known for known in _FORMATS if known.recognises(source)), typed).read(source, hints)
    keywords = {name: value for name, value in (vars(hints) | {"sheet": sheet}).items() if value is not None}
    return with_origin(runs, Origin("read", full_path(path), keywords))
