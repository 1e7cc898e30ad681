"""Which runs can stand side by side in one fit or one picture, and their energy."""

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.problem import IDENTITY

_POWER_FLAGS = ("shared-gpu", "over-limit", "sensors-disagree", "whole-board", "power-lags")
# Experiments that repeat operations to compare boards or parts of one, or by the chance of a draw.
_CONTROLS = ("reference", "sms", "sides", "rungs")
_LATE_METHODS = ("after-exit", "whole-process")
_ON_ONE_BOARD = "energy"  # the experiment that reads the power of the lessons' kernels again, on one board
_NEAR_IDLE = 1.5  # times the least reading


def well_measured(runs: xr.Dataset) -> np.ndarray:
    """Whether each run succeeded, on random matrices, and has a time."""
    time, sizes = runs.time.values, np.minimum.reduce([runs[size].values for size in "mnk"])
    timed = np.isfinite(time) & (time > 0)
    return (runs.status.values == "ok") & (runs.inputs.values == "random") & timed & (sizes > 0)


def plainly_measured(runs: xr.Dataset) -> np.ndarray:
    """Whether each run is also of a single product, with a warm cache, on the whole GPU."""
    single, warm, whole = runs.batch.values == 1, runs.cache.values == "warm", runs.sm_partition.values == 0
    return well_measured(runs) & single & warm & whole


def spare_controls(runs: xr.Dataset) -> np.ndarray:
    """Whether each run is only a control, of an operation whose figures a study's own run gives."""
    is_control = np.isin(runs.experiment.values, _CONTROLS)
    return is_control & _in_the_operation(runs, ~is_control)


def _in_the_operation(runs: xr.Dataset, marked: np.ndarray) -> np.ndarray:
    """Whether any run of each run's operation is marked."""
    operations = pd.Series(marked).groupby([runs[name].values for name in (*IDENTITY, "gpu")], dropna=False)
    return operations.transform("any").to_numpy(bool)


def comparable_power(runs: xr.Dataset) -> xr.Dataset:
    """Without the power of other boards, for the operations that were all read again on one."""
    again = (runs.experiment.values == _ON_ONE_BOARD) & (runs.power.values > 0)
    others = _in_the_operation(runs, again) & ~again
    columns = {name: np.where(others, np.nan, runs[name].values) for name in ("power", "power_time")}
    return runs.assign({name: xr.Variable("run", values, fastpath=True) for name, values in columns.items()})


def on_one_board(runs: xr.Dataset) -> xr.Dataset:
    """With each board's power scaled to that of one, by the operations that both ran.

    Boards of one model differ by several percent. Power that a limit holds down stays as it is.
    """
    rows = pd.DataFrame({name: runs[name].values for name in (*IDENTITY, "board", "power")})
    rows.loc[runs.power.values > 0.95 * runs.gpu_power_limit.values, "power"] = np.nan
    watts = rows.dropna(subset="power").groupby([*IDENTITY, "board"], dropna=False).power.median().unstack()
    if (shared := watts[watts.count(axis="columns") > 1]).empty:
        return runs
    scales = shared.rdiv(shared[shared.count().idxmax()], axis="index").median()
    scale = rows.board.map(scales).where(rows.power > 0).fillna(1).to_numpy()
    return runs.assign(power=runs.power * scale)


def energy_of(runs: xr.Dataset) -> np.ndarray:
    """Near the power limit the clock drops, so a launch takes longer in the power window than when timed."""
    window_time = runs.power_time.values
    return runs.power.values * np.where(window_time > 0, window_time, runs.time.values)


def power_read_late(runs: xr.Dataset) -> np.ndarray:
    """Whether each run's power was read after its kernel had ended, or over mostly idle time."""
    return np.isin(runs.power_method.values, _LATE_METHODS) & (runs.power.values > 0)


def doubtful_power(runs: xr.Dataset) -> np.ndarray:
    """Whether each run's power is flagged, or was read so late that it is the idle board's."""
    power, late = runs.power.values, power_read_late(runs)
    flagged = pd.Series(runs["flags"].values).str.contains("|".join(_POWER_FLAGS)).to_numpy(bool)
    return flagged | (late & (power < _NEAR_IDLE * power[late].min(initial=np.inf)))


def includes_quantising(runs: xr.Dataset) -> np.ndarray:
    """Whether each run's time includes converting A to FP8."""
    return pd.Series(runs["flags"].values).str.contains("quantises-input").to_numpy(bool)
