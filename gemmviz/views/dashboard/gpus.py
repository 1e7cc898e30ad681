"""The GPUs that the dashboard offers: the user's, the bundled ones, and the rest by their data sheets."""

import pandas as pd
import xarray as xr

from gemmviz.devices import DEVICES, Device, find_device, listed_device
from gemmviz.models import Model, model_for
from gemmviz.models.stored import STUDIES
from gemmviz.views.dashboard.sources import SheetSource, Source
from gemmviz.views.measurements import given_or_bundled, operations


class Gpus:
    """`home` is the source whose configs the dashboard opens with."""

    def __init__(self, given: xr.Dataset | Model | None, gpu: str | Device | None) -> None:
        self._sources = {} if given is None else _sources_of(given)
        self._peers = list(self._sources or STUDIES)
        self.devices = {name: listed for name, listed in DEVICES.items() if name not in self._peers}
        self.start = self._peers[0] if gpu is None else gpu_name(gpu)
        if gpu is not None and self.start not in self._peers:
            self.devices[self.start] = find_device(gpu)
        measured = dict.fromkeys([*self._peers, *STUDIES])
        self.options = [(name, name) for name in measured]
        self.options += [(f"{name} (data sheet)", name) for name in self.devices if name not in measured]
        self._home_name = self.start if given is None or self.start in self._peers else self._peers[0]
        self.home = self[self._home_name]

    def __getitem__(self, name: str) -> Source:
        if name not in self._sources:
            model = model_for(name if name in STUDIES else self.devices[name])
            self._sources[name] = (Source if name in STUDIES else SheetSource)(model.runs, model)
        return self._sources[name]

    def offering(self, name: str) -> Source:
        """Whose configs the menus list. GPUs that came together share theirs, to be compared."""
        return self.home if self._home_name in self._peers and name in self._peers else self[name]


def gpu_name(gpu: object) -> str:
    """As the menu has it: a listed GPU's name in the list, and any other as it is."""
    name = gpu.name if isinstance(gpu, Device) else str(gpu)
    return device.name if (device := listed_device(name)) else name or "an unnamed GPU"


def _sources_of(given: xr.Dataset | Model) -> dict[str, Source]:
    if isinstance(given, Model):
        return {gpu_name(given.gpu): (SheetSource if given.offers_all else Source)(given.runs, given)}
    runs = given_or_bundled(given)
    if operations(runs).empty:
        raise ValueError("These runs hold no successful product of random matrices: load others.")
    names = pd.unique(runs.gpu.values[runs.status.values == "ok"])
    return {gpu_name(name): Source(runs.isel(run=runs.gpu.values == name)) for name in names}
