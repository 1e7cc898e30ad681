import gc
from pathlib import Path

import pytest
from xdist.scheduler import LoadFileScheduling

gc.set_threshold(50_000, 20, 20)  # Numba and the libraries hold millions of objects, which are slow to walk


@pytest.fixture(scope="session")
def shared_data():
    """Other people's measurement files, which are not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference files are not at ../shared/data")
    return folder


@pytest.fixture
def no_compiler(monkeypatch):
    """As in a plain install, where a speed is estimated from the source."""
    monkeypatch.setattr("gemmviz.compiling.toolkit.has_compiler", lambda: False)


@pytest.fixture
def few_trees(monkeypatch):
    """For a test that only needs the paper's forest to be there."""
    from gemmviz.models import paper

    monkeypatch.setattr(paper, "forest", lambda trees, grow=paper.forest: grow(3))


@pytest.fixture(autouse=True)
def turn_on_the_gpu(request, tmp_path_factory):
    """A test marked `gpu(alone=True)` waits for the other workers, whose kernels would empty its L2."""
    if not (marker := request.node.get_closest_marker("gpu")) or not hasattr(request.config, "workerinput"):
        yield
        return
    import fcntl

    with open(tmp_path_factory.getbasetemp().parent / "gpu.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if marker.kwargs.get("alone") else fcntl.LOCK_SH)
        yield


def pytest_collection_modifyitems(items):
    needy = [item for item in items if item.get_closest_marker("gpu")]
    if not needy:
        return
    from gemmviz.gpu.availability import require_gpu

    try:
        require_gpu()
    except ValueError:
        for item in needy:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU and the cu12 or cu13 extra"))


def pytest_xdist_make_scheduler(config, log):
    return _Scheduler(config, log) if config.getvalue("dist") == "loadfile" else None


class _Scheduler(LoadFileScheduling):
    """The browser's tests stay on one core, so that they share one JupyterLab."""

    def _split_scope(self, nodeid):
        file = super()._split_scope(nodeid)
        return "browser" if file.endswith(("_in_jupyterlab.py", "_on_a_projector.py")) else file
