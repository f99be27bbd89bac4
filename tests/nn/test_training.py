"""Fused training against float64 autograd on the published formulation."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.published import published_copy
from pointops import use_reference
from pointops.models import PoIntNet
from pointops.models.networks.point_net.authors_layout import from_authors_layout
from pointops.nn import PointNet, SharedMLP, SharedMLPMax
from tests.examples import assert_identical, offsets_of, with_trained_norms
from tests.nn.test_shared_mlp import pooled, surface, torch_stack


def gradients(module):
    return {name: parameter.grad for name, parameter in module.named_parameters()}


def assert_matches(actual, expected, tolerance, scale=None):
    """Each tensor relative to its own size. One that should be zero is held to the others' size."""
    pairs = list(zip(tree_leaves(actual), tree_leaves(expected), strict=True))
    scale = scale or max(float(wanted.detach().double().norm()) for _, wanted in pairs)
    for index, (found, wanted) in enumerate(pairs):
        size = float(wanted.detach().double().norm())
        error = float((found.detach().cpu().double() - wanted.detach().view_as(found)).norm())
        assert error <= tolerance * (size if size > 1e-9 * scale else scale), f"tensor {index}"


@pytest.mark.parametrize(
    "widths", [[3, 7], [5, 33, 2], [6, 64, 128, 200], [70, 19, 130, 50]], ids=str
)
@pytest.mark.parametrize("kind", [SharedMLP, SharedMLPMax])
@pytest.mark.parametrize("last", [nn.ReLU, nn.Identity])
def test_packed_masked_stacks(run, widths, kind, last):
    stack, sizes = torch_stack(widths, last).train(), [1, 0, 31, 33, run.size(700, 230), 4]
    module, stack = kind.from_torch(stack), stack.double()
    rows, mask = torch.randn(sum(sizes), widths[0]), torch.rand(sum(sizes)) < 0.9
    mask[-4:] = False
    exact_rows = rows.double().requires_grad_()
    expected = stack(exact_rows[mask])
    if kind is SharedMLPMax:
        expected = torch.stack(
            [pooled(part) for part in expected.split([int(m.sum()) for m in mask.split(sizes)])]
        )
    rows = rows.where(mask[:, None], torch.nan).requires_grad_()
    found = run(module, rows, offsets_of(sizes), mask)
    if kind is SharedMLP:
        assert (found[~mask] == 0).all()
        found = found[mask]
    weights = torch.randn(found.shape)
    (found * weights).sum().backward()
    (expected * weights).sum().backward()
    assert_matches(found, expected, 1e-5)
    assert_matches(list(module.buffers()), list(stack.buffers()), 1e-5)
    assert_matches(
        [rows.grad, *gradients(module).values()],
        [exact_rows.grad, *gradients(stack).values()],
        1e-4,
    )


def test_whole_model(kernels, monkeypatch):
    """In float32 about one draw in ten puts some ReLU on the other side of zero, which moves the
    gradients by 1 %, in plain torch too. A wrong formula would fail every draw."""
    monkeypatch.setattr("pointops.ops.linear._FEWEST_ROWS_TO_FUSE", 0)
    failures = []
    for _ in range(3):
        model = with_trained_norms(PoIntNet()).train()
        exact = published_copy(model).double()
        points = torch.rand(6, 8, 6) + torch.randn(6, 1, 6)
        normals, weights = F.normalize(torch.randn(6, 8, 3), dim=2), torch.randn(3, 6, 8, 3)
        found = torch.stack(kernels(model, points, normals))
        expected = torch.stack(exact(points.double().mT, normals.double().mT)).mT
        (found * weights).sum().backward()
        (expected * weights).sum().backward()
        assert_matches(found, expected, 1e-3)
        assert_matches(
            *side_by_side(dict(model.named_buffers()), dict(exact.named_buffers())), 1e-4
        )
        try:
            return assert_matches(*side_by_side(gradients(model), gradients(exact)), 1e-3)
        except AssertionError as failure:
            failures.append(failure)
    pytest.fail(f"the gradients differ in every draw: {failures}")


def side_by_side(ours, theirs):
    theirs = from_authors_layout(theirs)
    return list(ours.values()), [theirs[name] for name in ours]


def small_point_net():
    widths = {"encoder_widths": (20, 45, 90), "transform_widths": (17,), "decoder_widths": (70, 12)}
    return with_trained_norms(PointNet(4, 5, **widths)).train()


def step(run, network, rows, *arguments):
    result = run(network, rows, *arguments)
    (result * torch.linspace(-1, 2, result.numel()).view_as(result).sin()).sum().backward()
    return result, [gradient for gradient in gradients(network).values() if gradient is not None]


@pytest.mark.parametrize("frozen", [None, "encoder", "norms"])
def test_packed_point_net_with_frozen_parts(kernels, frozen):
    network, sizes = small_point_net(), [40, 0, 1, 200, 60, 33]
    if frozen == "encoder":
        network.encoder.eval().requires_grad_(False)
    for part in network.modules():
        if frozen == "norms" and isinstance(part, nn.BatchNorm1d):
            part.eval()
    exact = copy.deepcopy(network).double()
    rows, mask = torch.randn(sum(sizes), 4), torch.rand(sum(sizes)) < 0.8
    rows[~mask] = torch.nan
    found = step(kernels, network, rows, offsets_of(sizes), mask)
    expected = step(kernels, exact, rows.double(), offsets_of(sizes), mask)
    assert_matches(found[0], expected[0], 1e-4)
    assert_matches(found[1], [gradient.cpu() for gradient in expected[1]], 1e-3)
    assert_matches(list(network.buffers()), [buffer.cpu() for buffer in exact.buffers()], 1e-5)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_is_as_accurate_as_torchs(kernels, half):
    """Rounding moves some maxima to other rows, so one draw's error is mostly luck."""

    def errors():
        network, rows = small_point_net(), torch.randn(8, 50, 4) + torch.randn(8, 1, 4)
        exact = flat(
            step(lambda module, x: module(x), copy.deepcopy(network).double(), rows.double())
        )
        for reference in (False, True):

            def under_autocast(module, x, reference=reference):
                with torch.autocast(kernels.device, half), use_reference(reference):
                    return kernels(module, x).float()

            found = flat(step(under_autocast, copy.deepcopy(network), rows))
            yield float((found - exact).norm() / exact.norm())

    def flat(result):
        return torch.cat([x.detach().cpu().flatten() for x in tree_leaves(result)])

    ours, torchs = torch.tensor([list(errors()) for _ in range(40)]).log().mean(0).exp()
    assert ours < 1.5 * torchs


def test_large_offsets_and_constant_features_stay_accurate(kernels):
    stack = torch_stack([4, 9], nn.Identity).train()
    rows = torch.randn(1, 600, 4) + 1000
    rows[..., 0] = 3
    expected = copy.deepcopy(stack).double()(rows[0].double())
    assert_close(
        kernels(SharedMLP.from_torch(stack), rows)[0].double(), expected, atol=2e-3, rtol=0
    )
    assert_close(
        kernels(SharedMLPMax.from_torch(stack), rows)[0].double(),
        expected.amax(0),
        atol=2e-3,
        rtol=0,
    )
    assert kernels(SharedMLPMax.from_torch(stack), torch.full((1, 600, 4), 7.3)).isfinite().all()


@pytest.mark.parametrize("training", [False, True])
def test_of_equal_rows_the_first_gets_the_gradient(run, training):
    module = with_trained_norms(
        SharedMLPMax([3, 150, 130], norm=False, last_activation=None)
    ).train(training)
    rows = surface(run.size(1200, 150), 3).repeat(2, 1).requires_grad_()
    run(module, rows).sum().backward()
    first, second = rows.grad.chunk(2)
    assert first.abs().sum() > 0 and (second == 0).all()


def test_cumulative_running_statistics(run):
    stack = nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5, momentum=None))
    module = SharedMLPMax.from_torch(stack)
    for _ in range(3):
        rows = torch.randn(40, 3)
        stack(rows), run(module, rows)
    assert_matches(list(module.buffers()), list(stack.buffers()), 1e-5)


def test_one_cloud_cannot_train_a_point_net(run):
    with pytest.raises(ValueError, match="more than one cloud"):
        run(small_point_net(), torch.rand(1, 30, 4))


def test_the_same_step_twice_gives_the_same_bits_on_the_cpu(threads):
    threads(3)
    network, rows = small_point_net(), torch.randn(5, 700, 4)
    first, second = (
        step(lambda module, x: module(x), copy.deepcopy(network), rows) for _ in range(2)
    )
    assert_identical(first, second)


def test_no_tensor_is_as_large_as_points_by_pooled_width():
    class Largest(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            self.elements = max(
                [self.elements, *(x.numel() for x in tree_leaves(result) if torch.is_tensor(x))]
            )
            return result

    with Largest() as largest:
        PointNet(6, 3)(torch.rand(2, 1000, 6)).sum().backward()
    assert largest.elements == 2 * 1000 * 512
