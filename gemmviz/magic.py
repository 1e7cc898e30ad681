"""The cell magic `%%cuda_c`."""

from typing import Any

from IPython.core.error import UsageError


def load_ipython_extension(shell: Any) -> None:
    def cuda_c(line: str, cell: str) -> None:
        """Compiles the cell's CUDA C into a variable for each kernel. `%%cuda_c tiled<16>` names one."""
        from gemmviz.gpu.compiled import define_kernels

        try:
            define_kernels(shell.user_ns, f"\n{cell}", line.strip())  # the magic's own line still counts
        except ValueError as error:
            raise UsageError(error) from None  # which IPython shows with no traceback

    shell.register_magic_function(cuda_c, "cell")
