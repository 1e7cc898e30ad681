import pytest

import gemmviz as gv


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes from a file whose name says nothing of its format."""

    def read(contents, gpu="T4", **hints):
        (tmp_path / "mine").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return gv.read(tmp_path / "mine", gpu=gpu, **hints)

    return read
