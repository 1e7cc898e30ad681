import pytest
from playwright.sync_api import expect
from views.browser import CHROMIUM, NO_CHROMIUM, PATIENCE_MS, open_lab

expect.set_options(timeout=PATIENCE_MS / 2)


@pytest.fixture(scope="session")
def opened(tmp_path_factory):
    """One JupyterLab for all tests, in a projector's window."""
    if CHROMIUM is None:
        pytest.skip(NO_CHROMIUM)
    with open_lab(tmp_path_factory.mktemp("lab"), width=1280, height=720) as lab:
        yield lab


@pytest.fixture(autouse=True)
def no_console_error(request):
    lab = request.getfixturevalue("opened") if "opened" in request.fixturenames else None
    yield
    if lab:
        errors, lab.errors[:] = lab.errors[:], []
        assert errors == []
