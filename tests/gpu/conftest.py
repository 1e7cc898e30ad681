import pytest


@pytest.fixture
def builds_ahead():
    return False


@pytest.fixture(autouse=True)
def only_the_kernels_that_run(request, builds_ahead, monkeypatch):
    """These tests call `gemm` in every type and layout, and would each compile its whole list."""
    if request.node.get_closest_marker("gpu") and not builds_ahead:
        monkeypatch.setattr("gemmviz.matmul.call.build_ahead", lambda needed, others: None)
