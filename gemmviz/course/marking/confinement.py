"""Keeps a process, and the compilers that it starts, to one folder and off the network. It needs Linux."""

import ctypes
import errno
import os
import site
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gemmviz.resources import bundled

_SYSTEM = """/bin /lib /lib64 /usr/bin /usr/include /usr/lib /usr/lib64 /usr/libexec /usr/share /dev/urandom
    /etc/ld.so.cache /proc/cpuinfo /proc/meminfo /proc/self /sys/devices/system/cpu""".split()
# What Landlock does not guard: sockets, keys, shared segments, and a file's mode, owner and times.
_CALLS = """socket io_uring_setup keyctl add_key request_key shmget shmat msgget msgsnd semget chmod fchmod
    fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat setxattr lsetxattr fsetxattr
    removexattr lremovexattr fremovexattr""".split()
_NEWER_CALLS = (452, 463, 466, 469)  # of those kinds, which an older libseccomp cannot name


def _readable() -> list[Path]:
    python = sys.prefix, sys.base_prefix, site.getusersitepackages()
    ours: Any = Path(__file__).parents[2], bundled("data"), os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    return [path.resolve() for path in map(Path, (*_SYSTEM, *python, *ours)) if path.exists()]


def _rules(folder: Path) -> tuple[Any, Any]:
    import pyseccomp as seccomp
    from py_landlock import AccessFs, Landlock

    files = Landlock().allow_read_write(folder).add_path_rule(folder, access=AccessFs.REFER)
    files.add_path_rule(os.devnull, access=AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE)
    for path in _readable():
        listing = AccessFs.READ_DIR * path.is_dir()
        files.add_path_rule(path, access=AccessFs.READ_FILE | AccessFs.EXECUTE | listing)
    calls = seccomp.SyscallFilter(seccomp.ALLOW)
    for call in (*_CALLS, *_NEWER_CALLS):  # a change of mode seems to succeed, or no file could be copied
        calls.add_rule(seccomp.ERRNO(0 if "chmod" in str(call) else errno.EACCES), call)
    # A pair for datagrams could send to any socket that has a name.
    datagrams = seccomp.Arg(1, seccomp.MASKED_EQ, socket.SOCK_DGRAM, socket.SOCK_DGRAM)
    calls.add_rule(seccomp.ERRNO(errno.EACCES), "socketpair", datagrams)
    return files, calls


def require_confinement(private: Iterable[Path]) -> None:
    """Raises ValueError unless students' code can be confined here, and kept from these paths."""
    try:
        _rules(Path.cwd())
    except Exception as error:  # the libraries are missing, or fail in their own ways
        raise ValueError(
            f"Students' code cannot be confined here ({error}). That needs Linux 6.2 with Landlock, and "
            "libseccomp. In a container or a spare account, pass --unconfined."
        ) from None
    for path, folder in ((x, y) for x in private for y in _readable() if x.resolve().is_relative_to(y)):
        raise ValueError(f"{path} lies in {folder}, which students' code must read: move it elsewhere.")


def confine(folder: Path, kept: int) -> None:
    """For good. Of the open files, only the standard streams and `kept` stay."""
    files, calls = _rules(folder)
    os.closerange(3, kept)
    os.closerange(kept + 1, os.sysconf("SC_OPEN_MAX"))
    # With no capabilities, root is a user like any other. The header names version 3 of that call.
    if ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()):
        raise PermissionError("The process cannot give up its capabilities.")
    files.apply()
    calls.load()
