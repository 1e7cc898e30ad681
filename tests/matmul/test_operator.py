"""The operator's gradients and tracing, with NumPy in the GPU's place. `.ci/torch` runs these."""

import pytest

import gemmviz as gv

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    def multiply(a, b, c, alpha, beta, config):
        product = alpha * torch.from_numpy(a.detach().numpy() @ b.detach().numpy())
        return product if c is None else product + beta * c

    monkeypatch.setattr("gemmviz.matmul.pytorch.multiply", multiply)


@pytest.mark.parametrize("of_b", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("of_a", [(), (1,), (3,)], ids=str)
def test_the_gradients_are_matmuls_for_every_batch(of_a, of_b):
    torch.manual_seed(0)
    a, b = (torch.randn(*sides, requires_grad=True) for sides in ((*of_a, 5, 4), (*of_b, 4, 6)))
    c, weights = (torch.randn_like(a @ b, requires_grad=True) for _ in range(2))
    results = gv.gemm(a, b, c.clone(), 2, 3), 2 * a @ b + 3 * c
    torch.testing.assert_close(*(torch.autograd.grad(each, (a, b, c), weights) for each in results))


def test_one_compiled_graph_serves_every_length():
    compiled = torch.compile(lambda x, w: gv.gemm(x, w.T), backend="aot_eager", fullgraph=True, dynamic=True)
    for rows, stance in ((7, "default"), (9, "fail_on_recompile")):
        x, w = torch.randn(3, rows, 4), torch.randn(6, 4, requires_grad=True)
        with torch.compiler.set_stance(stance):
            results = compiled(x, w), x @ w.T
        torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), w) for each in results))
