from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Other people's measurement files, which are not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference files are not at ../shared/data")
    return folder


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
