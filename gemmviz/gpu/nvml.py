"""One GPU's sensors, through NVML. A reading that the board cannot give is NaN."""

import ctypes
import hashlib
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import pynvml

from gemmviz.gpu.case import GpuFaultError, NoGpuError

POWER_INSTANT_FIELD = 186  # NVML_FI_DEV_POWER_INSTANT, which older bindings lack
# Other clock event reasons, such as an idle GPU, are not throttling.
THROTTLE_BITS = {"power-cap": 0x04, "slowdown": 0xE8}
# The GPU's utilisation is sampled over up to a second, so our own work takes that long to leave it.
IDLE_PERCENT, IDLE_WAIT, IDLE_POLL = 10, 1.2, 0.05
IDLE_TRUSTED = 10.0  # seconds between such waits
_FIELD_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # by NVML_VALUE_TYPE


class Sensor:
    """The board with this CUDA UUID, or CUDA's device 0. NVML numbers devices differently from CUDA."""

    def __init__(self, uuid: str | None = None) -> None:
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise NoGpuError(
                f"Reading power needs an NVIDIA GPU and its driver ({error}): run this on a machine that has "
                'them, or use the bundled measurements, gemmviz.load("h200").'
            ) from None
        uuid = uuid or gpu_uuid(0)
        self._handle = _find_board(uuid)
        self.board = hashlib.sha256(uuid.encode()).hexdigest()[:8]
        self.name: str = _ask(pynvml.nvmlDeviceGetName, self._handle) or "NVIDIA GPU"
        self.driver: str = _ask(pynvml.nvmlSystemGetDriverVersion) or ""
        self.power_limit = _positive(_ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, self._handle)) / 1e3
        # A MIG slice has no sensor of its own.
        self.partitioned = bool((_ask(pynvml.nvmlDeviceGetMigMode, self._handle) or [0])[0])
        self._probed, self._was_loaded = -math.inf, False

    def instant_power(self) -> float:
        fields = _ask(pynvml.nvmlDeviceGetFieldValues, self._handle, [POWER_INSTANT_FIELD])
        if fields is None or fields[0].nvmlReturn != pynvml.NVML_SUCCESS:
            return math.nan
        return _positive(getattr(fields[0].value, _FIELD_MEMBERS[fields[0].valueType])) / 1e3

    def average_power(self) -> float:
        """On recent boards, the mean of the last second."""
        return _positive(_ask(pynvml.nvmlDeviceGetPowerUsage, self._handle)) / 1e3

    def energy(self) -> float:
        """Joules since the driver was loaded. This read takes milliseconds, the others microseconds."""
        return _positive(_ask(pynvml.nvmlDeviceGetTotalEnergyConsumption, self._handle)) / 1e3

    def power(self) -> float:
        instant = self.instant_power()
        return self.average_power() if math.isnan(instant) else instant

    def clock(self) -> float:
        return _positive(_ask(pynvml.nvmlDeviceGetClockInfo, self._handle, pynvml.NVML_CLOCK_SM)) * 1e6

    def temperature(self) -> float:
        return _positive(_ask(pynvml.nvmlDeviceGetTemperature, self._handle, pynvml.NVML_TEMPERATURE_GPU))

    def throttles(self) -> set[str]:
        bits = _ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self._handle)
        if bits is None:  # its name before driver 535
            bits = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self._handle) or 0
        return {name for name, mask in THROTTLE_BITS.items() if bits & mask}

    def loaded_by_others(self) -> bool:
        """Call it while this process is idle. Being listed is not enough: Windows lists its desktop too."""
        if not self._other_processes():
            return False
        if time.perf_counter() - self._probed > IDLE_TRUSTED:
            self._was_loaded, self._probed = not self._falls_idle(), time.perf_counter()
        return self._was_loaded

    def _falls_idle(self) -> bool:
        give_up = time.perf_counter() + IDLE_WAIT
        while (rates := _ask(pynvml.nvmlDeviceGetUtilizationRates, self._handle)) is not None:
            if rates.gpu < IDLE_PERCENT:
                return True
            if time.perf_counter() > give_up:
                break
            time.sleep(IDLE_POLL)
        return False

    def _other_processes(self) -> bool:
        """Whether a process other than this one and its parent has a context on the GPU."""
        listed = {p.pid for p in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self._handle) or []}
        if os.getpid() in listed:
            return bool(listed - {os.getpid(), os.getppid()})
        # In a container NVML may give the host's pids, and then they can only be counted.
        ours = 2 if _has_loaded_cuda(os.getppid()) else 1
        return len(listed) > ours


def wait_for_gpu() -> None:
    """Waits for the work queued in this thread's CUDA context, if it has one."""
    if cuda := cuda_driver():
        cuda.cuCtxSynchronize()


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """The answer, or None if there is none just now. Only a lost GPU raises."""
    try:
        return query(*arguments)
    except UnicodeDecodeError:  # names on WSL
        return None
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED):
            raise GpuFaultError(f"The GPU stopped answering ({error}): check it with nvidia-smi.") from None
        return None


def _positive(reading: float | None) -> float:
    """A running GPU never draws 0 W: that is a failed read."""
    return float(reading) if reading else math.nan


def cuda_driver() -> ctypes.CDLL | None:
    with suppress(OSError):
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    return None


def gpu_uuid(index: int) -> str:
    """Asked of CUDA itself, which alone knows its order and what CUDA_VISIBLE_DEVICES leaves."""
    cuda, device, raw = cuda_driver(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if (
        not cuda
        or cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), index)
        or cuda.cuDeviceGetUuid(raw, device)
    ):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        remedy = (
            "check the driver" if visible is None else f"unset or correct CUDA_VISIBLE_DEVICES={visible!r}"
        )
        raise NoGpuError(f"CUDA sees no GPU: {remedy}.")
    return f"GPU-{UUID(bytes=raw.raw)}"


def _find_board(uuid: str) -> object:
    bare = uuid.removeprefix("GPU-").removeprefix("MIG-")
    handle = _ask(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{bare}")
    if handle is None and (part := _ask(pynvml.nvmlDeviceGetHandleByUUID, f"MIG-{bare}")) is not None:
        handle = _ask(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, part)
    if handle is None and _ask(pynvml.nvmlDeviceGetCount) == 1:
        handle = _ask(pynvml.nvmlDeviceGetHandleByIndex, 0)
    if handle is None:
        raise NoGpuError(f"NVML does not list the GPU {uuid}: check that nvidia-smi -L shows it.")
    return handle


def _has_loaded_cuda(pid: int) -> bool:
    with suppress(OSError):
        return b"libcuda.so" in Path(f"/proc/{pid}/maps").read_bytes()
    return False
