from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Other people's measurement files, which are not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference files are not at ../shared/data")
    return folder
