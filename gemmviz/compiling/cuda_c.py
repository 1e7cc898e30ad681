"""A kernel in CUDA C: its PTX, and its place and parameters in the source."""

import codecs
import linecache
import re
import sys
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from gemmviz.compiling import declarations
from gemmviz.compiling.declarations import Parameter
from gemmviz.compiling.toolkit import BuildError, find_tool, require_compiler, require_host_compiler, run_tool

HOPPER, OLDEST = (9, 0), (7, 5)  # CUDA 13 compiles for nothing older
MOST_CHARACTERS = 2**20
_HERE = Path(__file__).parent
_MOST_ERROR_LINES, _FILE = 15, re.compile(r'(?<=\d ")([^"\n]+)(?=")')  # as in .file 1 "a.cu"
# These make the compiler say which entry the name stands for, and what types it takes.
_QUESTIONS = """#line 1 "the name"
__device__ auto gemmviz_entry = &{0}; __device__ auto gemmviz_types = gemmviz::letters_of(&{0});"""


@dataclass(frozen=True)
class CudaFunction:
    name: str  # as C++ writes it, such as tiled<16>
    source: str = field(repr=False)
    path: str  # of the source. A cell or a string gets a name that no file has
    file: str  # that defines the kernel, which may be a header
    lines: range  # of its definition there
    parameters: tuple[Parameter, ...]
    ptx: str = field(repr=False)  # for Hopper

    __name__ = property(lambda self: declarations.bare(self.name))
    __defaults__ = None
    code = property(lambda self: declarations.without_comments("".join(linecache.getlines(self.file))))

    def ptx_for(self, cc: tuple[int, int], changed: str = "") -> str:
        """Of its source, or of a changed one."""
        is_same = cc == HOPPER and not changed
        return self.ptx if is_same else _compiled(changed or self.source, self.name, self.path, cc)[0]


def compile_cuda(source: str, name: str | None = None, path: Path | None = None) -> CudaFunction:
    """Files that it includes are looked for beside `path`, or else in the current folder."""
    require_compiler()
    if len(source) > MOST_CHARACTERS:
        raise BuildError(f"The source has {len(source):,} characters, and the limit is {MOST_CHARACTERS:,}.")
    source, name = re.sub(r"\r\n?", "\n", source), name or declarations.only_kernel(source)
    shown = str(path.resolve()) if path else f"cell-{zlib.crc32(source.encode()):x}.cu"
    ptx, letters = _compiled(source, name, shown, HOPPER)
    files = [shown, *map(unquote, _FILE.findall(ptx))]
    for file in files:
        linecache.checkcache(file)
    linecache.cache[shown] = len(source), None, source.splitlines(keepends=True), shown
    return CudaFunction(name, source, shown, *declarations.definition(name, files, letters), ptx)


def _compiled(source: str, name: str, shown: str, cc: tuple[int, int]) -> tuple[str, list[int]]:
    """The PTX of that kernel alone, and the prelude's letter for each of its parameters."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "kernel.cu")).write_text(f"{source}\n{_QUESTIONS.format(name)}", "utf-8")
        options: list = [file, f"--pre-include={_HERE / 'prelude.cuh'}", f"-I{Path(shown).parent}"]
        options += ["-arch=compute_{}{}".format(*cc), "-std=c++17", "-lineinfo", "-w"]
        # NVRTC needs no host compiler, but takes no host code and few standard headers.
        has_host_code = re.search(r"\bmain\s*\(|<<<|(?<!cuda::)std::", declarations.without_comments(source))
        run = None if has_host_code else run_tool(sys.executable, "-P", _HERE / "nvrtc.py", *options)
        if not run or "could not open source file" in run.stderr:
            require_host_compiler()
            run = run_tool(find_tool("nvcc"), "-ptx", "--expt-relaxed-constexpr", "-o", "-", *options)
    if run.returncode:
        raise BuildError(_explained(run.stderr.replace(f"{file}(", "(").replace(str(file), ""), name))
    # PTX is ASCII, so each file's name is spelt as in a URL.
    ptx = _FILE.sub(lambda x: quote(codecs.escape_decode(x[1])[0]), run.stdout)
    ptx = ptx.replace(quote(str(file)), quote(shown))
    entry = re.findall(r"gemmviz_entry = ([\w$]+)", ptx)[0]
    letters = [*map(int, re.findall(r"gemmviz_types\[\d+\] = \{(.*?)\}", ptx)[0].split(","))][:-1]
    parts = re.split(r"\n(?=\.(?:visible|weak|entry|func|global|extern|const)\b|\s*\.file\b)", ptx)
    unwanted = rf"[^\n]*(\.entry (?!{re.escape(entry)}\b)|gemmviz_(entry|types))"
    return "\n".join(part for part in parts if not re.match(unwanted, part)), letters


def _explained(log: str, name: str) -> str:
    log = re.sub(r"^(?:\((\d+)\)|:(\d+):\d+): ", r"Line \1\2: ", log.strip(), flags=re.MULTILINE)
    own, asked, _ = log.partition("the name(")
    if asked and "error" not in own:
        return f'{name} names no one kernel of the source. A template needs its arguments, as in "tiled<16>".'
    if re.search(r"^Line \d+: .*\n.*\.\.\.", own, re.MULTILINE):
        own += "\nReplace each ... with your own code."
    lines = [line for line in own.splitlines() if line.strip() and "detected in the compilation" not in line]
    return "\n".join([f"{name} does not compile.", *lines[:_MOST_ERROR_LINES]])
