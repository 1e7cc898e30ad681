"""The readers' messages name keywords, and the command line has options."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_KEYWORD = re.compile(r"\b(gpu|unit|shape|dtype|decimal|time_column|sheet)=(\(m, n, k\))?")


@contextmanager
def keywords_as_options() -> Iterator[None]:
    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = lambda message, *_: print(f"gemmviz: {_reworded(message)}", file=sys.stderr)
        try:
            yield
        except ValueError as error:
            raise ValueError(_reworded(error)) from None


def _reworded(message: object) -> str:
    return _KEYWORD.sub(_option, str(message))


def _option(keyword: re.Match[str]) -> str:
    option = f"--{keyword[1].replace('_', '-')}"
    if keyword[2]:
        return f"{option} MxNxK"
    return f"{option} " if keyword.string.startswith('"', keyword.end()) else option
