"""`gemm` against `torch.matmul`, under autograd and `torch.compile`."""

import pytest

import gemmviz as gv

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu


def leaves(*shapes, dtype=torch.float32, device="cuda"):
    """Of small integers, so that every sum is exact."""
    generator = torch.Generator().manual_seed(0)
    drawn = (torch.randint(-2, 3, shape, generator=generator) for shape in shapes)
    return [each.to(device, dtype).requires_grad_() for each in drawn]


def assert_same_gradients(ours, theirs, given):
    (weights,) = leaves(theirs.shape, dtype=theirs.dtype, device=theirs.device)
    found, expected = (torch.autograd.grad(each, given, weights) for each in (ours, theirs))
    torch.testing.assert_close((ours, *found), (theirs, *expected), rtol=0, atol=0)


SHAPES = [
    ((24, 16), (16, 40)),
    ((3, 24, 16), (3, 16, 40)),
    ((3, 24, 16), (16, 40)),
    ((24, 16), (3, 16, 40)),
    ((1, 24, 16), (3, 16, 40)),
    ((1, 24, 16), (16, 40)),
    ((1, 16), (16, 1)),
    ((0, 16), (16, 40)),
]


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize(
    "kind", [{}, {"dtype": torch.bfloat16}, {"device": "cpu"}], ids=["float32", "bfloat16", "on the host"]
)
def test_the_gradients_are_matmuls(shapes, kind):
    a, b = leaves(*shapes, **kind)
    assert_same_gradients(gv.gemm(a, b, alpha=2), 2 * (a @ b), (a, b))


def test_a_residual_keeps_the_products_gradient_and_so_does_a_second_derivative():
    x, w = leaves((16, 16), (16, 16))
    found = []
    for multiply in (gv.gemm, torch.matmul):
        (first,) = torch.autograd.grad((multiply(x, w) + x).sum(), x, create_graph=True)
        found.append((first, *torch.autograd.grad(first.square().sum(), w)))
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("beta", [0, 3])
def test_c_gets_the_gradients_of_addmm(beta):
    a, b, start = leaves((24, 16), (16, 40), (24, 40))
    c = start.clone()
    assert gv.gemm(a, b, c, 2, beta) is c
    assert_same_gradients(c, start.clone().addmm_(a, b, alpha=2, beta=beta), (a, b, start))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        gv.gemm(a, b, start)


def test_overwriting_a_c_that_autograd_saved_is_noticed():
    a, weights = leaves((16, 16), (16, 16))
    c = torch.ones(16, 16, device="cuda")
    loss = (weights * c).sum()
    gv.gemm(a.detach(), a.detach(), c)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_derivative_that_cannot_be_given_is_refused():
    (a,) = leaves((16, 16))
    with pytest.raises(ValueError, match="tensors alone"):
        gv.gemm(a, a.detach().cpu().numpy())
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="forward-mode"):
        gv.gemm(torch.autograd.forward_ad.make_dual(a.detach(), a.detach()), a.detach())


def test_the_negative_bit_counts():
    real, imaginary, b = (each.detach() for each in leaves((16, 1), (16, 1), (1, 16)))
    negated = torch.complex(real, imaginary).conj().imag
    assert negated.is_neg() and torch.equal(gv.gemm(negated, b), -imaginary @ b)
    assert torch.equal(gv.gemm(negated.T, b.T), -imaginary.T @ b.T)
    assert torch.equal(gv.gemm(real, b[:, :1], negated), real @ b[:, :1])


def test_it_compiles_as_one_graph_for_every_length():
    def layer(x, w):
        return gv.gemm(x, w.T).relu()

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for rows, stance in ((24, "default"), (56, "fail_on_recompile")):
        x, w = leaves((rows, 16), (40, 16))
        with torch.compiler.set_stance(stance):
            assert_same_gradients(compiled(x, w), (x @ w.T).relu(), (x, w))


def test_pytorchs_own_checks_of_an_operator_pass():
    from gemmviz.matmul.pytorch import operator

    a, b, c = leaves((3, 24, 16), (16, 40), (3, 24, 40))
    for given in ((a, b, None, 1.0, 0.0, None), (a, b, c, 2.0, 0.5, "register")):
        assert set(torch.library.opcheck(operator, given).values()) == {"SUCCESS"}


def test_a_small_model_trains_to_the_same_loss():
    def losses(multiply):
        torch.manual_seed(0)
        x, teacher = torch.randn(2048, 512, device="cuda"), torch.randn(512, 64, device="cuda") / 23
        layers = [
            torch.randn(*sides, device="cuda").div(32).requires_grad_() for sides in ((1024, 512), (64, 1024))
        ]
        optimiser, wanted, found = torch.optim.SGD(layers, 1.0), (x @ teacher).sin(), []
        for _ in range(100):
            optimiser.zero_grad()
            loss = (multiply(multiply(x, layers[0].T).tanh(), layers[1].T) - wanted).square().mean()
            loss.backward()
            optimiser.step()
            found.append(loss.item())
        return found

    ours, theirs = losses(gv.gemm), losses(torch.matmul)
    assert ours == pytest.approx(theirs, rel=1e-5) and ours[-1] < ours[0] / 5
