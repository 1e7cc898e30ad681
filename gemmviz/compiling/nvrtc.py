"""A program that prints the PTX of a file. It is a process of its own, so that it can be stopped."""

import sys
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc

# A kernel needs nothing from these that NVRTC and the prelude lack, so each stands empty.
_EMPTY = b"""assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cublas_v2.h cuda.h
    cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h float.h iostream limits.h math.h stddef.h
    stdint.h stdio.h stdlib.h""".split()


def main(source: str, *options: str) -> None:
    folders = filter(None, map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl", "nvcc")))
    given = [each.encode() for each in (*options, "-default-device", *(f"-I{each}" for each in folders))]
    text, headers = Path(source).read_bytes(), [b""] * len(_EMPTY)
    _, program = nvrtc.nvrtcCreateProgram(text, source.encode(), len(_EMPTY), headers, _EMPTY)
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(given), given)
    part = "ProgramLog" if failed else "PTX"
    output = b" " * getattr(nvrtc, f"nvrtcGet{part}Size")(program)[1]
    getattr(nvrtc, f"nvrtcGet{part}")(program, output)
    (sys.stderr if failed else sys.stdout).buffer.write(output[:-1])
    sys.exit(bool(failed))


if __name__ == "__main__":
    main(*sys.argv[1:])
