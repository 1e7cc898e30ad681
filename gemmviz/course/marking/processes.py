"""Ending a process, and whatever it has started."""

import os
import signal
from contextlib import suppress

import psutil


def end_with_children(pid: int) -> None:
    family = [pid]
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # or it could start another child meanwhile
        family += [child.pid for child in root.children(recursive=True)]
    for member in family:
        with suppress(AttributeError, OSError):  # an orphan is still in its group, which Windows lacks
            os.killpg(member, signal.SIGKILL)
        with suppress(psutil.Error):
            psutil.Process(member).kill()
