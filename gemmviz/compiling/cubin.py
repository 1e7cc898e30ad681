"""A compiled kernel, and what its file says about it."""

import hashlib
import re
import struct
import tempfile
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from gemmviz.compiling.toolkit import BuildError, find_tool, run_tool


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    entry: str
    registers: int
    spill_bytes: int
    shared_bytes: int  # that the kernel itself needs
    kernel_hash: str
    adds_atomically: bool = False  # into global memory
    has_dynamic_shared: bool = False
    local_bytes: int = 0  # of each thread: spills, and arrays that are not kept in registers


@lru_cache(maxsize=64)
def assemble(ptx: str, shared_bytes: int | None = None) -> Binary:
    """With ptxas, since Numba's own linker makes relocatable code, which takes more registers and loads."""
    target, entry = re.findall(r"\.target (\w+)", ptx)[0], re.findall(r"\.entry ([\w$]+)", ptx)[0]
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx, "utf-8")
        options = ["-v", f"-arch={target}", *["-lineinfo"] * (".loc\t" in ptx)]
        run = run_tool(find_tool("ptxas"), *options, "-o", output, source)
        if run.returncode:
            cause = re.findall(r"(?:error|fatal)\s*:\s*(.*)", run.stderr) or [run.stderr.strip()]
            raise BuildError(f"The kernel does not assemble: {cause[0][:300]}")
        binary = describe_binary(output.read_bytes(), entry, run.stderr, shared_bytes)
    adds_atomically = bool(re.search(r"^\s*(@\S+\s+)?(atom|red)\.(?!\S*shared)", ptx, re.MULTILINE))
    return replace(binary, adds_atomically=adds_atomically, has_dynamic_shared=".extern .shared" in ptx)


@lru_cache(maxsize=64)
def disassemble(binary: Binary) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(binary.cubin)
        run = run_tool(find_tool("nvdisasm"), "-c", "-ndf", "-gi", path)  # code alone, quickly, with lines
    if run.returncode:
        raise BuildError(f"nvdisasm cannot read the kernel ({run.stderr.strip()[:200]}): upgrade it.")
    return run.stdout


def describe_binary(cubin: bytes, entry: str, log: str, shared_bytes: int | None) -> Binary:
    """`log` is what the assembler printed with -v. It has the static shared bytes, unless stated."""
    report = log[log.index(f"Function properties for {entry}\n") :]
    figures = ("registers", "bytes spill stores", "bytes smem", "bytes stack frame")
    registers, spills, static, local = (int([*re.findall(rf"(\d+) {x}", report), 0][0]) for x in figures)
    # Only the machine code is hashed, so that comments and renames change nothing.
    code = hashlib.sha256(_section(cubin, f".text.{entry}")).hexdigest()[:12]
    shared_bytes = static if shared_bytes is None else shared_bytes
    return Binary(cubin, entry, registers, spills, shared_bytes, code, local_bytes=local)


def _section(elf: bytes, name: str) -> bytes:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + i * entry_size) for i in range(count)]
    names = headers[names_index][1]
    start, size = next(span for at, *span in headers if elf.startswith(f"{name}\0".encode(), names + at))
    return elf[start : start + size]
