"""Clouds that are large enough for the CPU kernels to collapse their stable ReLUs."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from pointops.nn import PointNet, SharedMLP, SharedMLPMax
from pointops.ops.shared_mlp import shared_mlp, shared_mlp_max
from tests.examples import assert_identical, offsets_of, with_trained_norms
from tests.nn.stacks import assert_near, in_float64, surface, torch_stack

COUNT = 9 * 1024 + 1  # the last group has one point
WIDTHS = [6, 48, 200, 130, 5]


def both(cpu, stack, rows, *more):
    return [cpu(kind.from_torch(stack), rows, *more) for kind in (SharedMLP, SharedMLPMax)]


def dense(cpu, stack, rows):
    """Small clouds are not collapsed."""
    return cpu(SharedMLP.from_torch(stack), rows, [*range(0, len(rows), 1000), len(rows)])


@pytest.mark.parametrize(
    "widths",
    [WIDTHS, [1, 200, 200, 1], [3, 33, 65, 700], [20, 300, 300, 40], [2] + [130] * 9],
    ids=str,
)
@pytest.mark.parametrize("last", [nn.ReLU, nn.Identity])
def test_collapsed_stacks_match_float64(cpu, threads, widths, last):
    stack, rows = torch_stack(widths, last), 0.3 * surface(COUNT, widths[0])
    stack[-2].bias.data += 2  # keeps a last ReLU from hiding everything
    expected = in_float64(stack, rows)
    threads(1)
    each, pooled = both(cpu, stack, rows)
    assert_near(each, expected)
    assert_near(pooled, expected.amax(0, keepdim=True))
    assert not torch.equal(each, dense(cpu, stack, rows)), "nothing was collapsed"
    threads(3)
    assert_identical(both(cpu, stack, rows), [each, pooled])


def hurt_weights(kind, stack):
    linears, norms = stack[0::3], stack[1::3]
    if kind == "units at zero":
        for norm in norms[:-1]:
            norm.weight[::3], norm.bias[::3] = 0, 0
    elif kind == "no biases":  # every boundary passes through the origin
        for linear, norm in zip(linears, norms, strict=True):
            linear.bias.zero_(), norm.bias.zero_(), norm.running_mean.zero_()
    elif kind == "dead layer":
        norms[1].bias.fill_(-1e3)
    elif kind == "linear layer":
        norms[1].bias.fill_(10)
    elif kind == "opposite twins":
        for part in (linears[1].weight, linears[1].bias, norms[1].running_mean, norms[1].bias):
            part[1::2] = -part[::2]
    elif kind == "uneven scales":
        scales = 10 ** (8 * torch.rand(WIDTHS[2]) - 4)
        norms[1].weight *= scales
        norms[1].bias *= scales
        linears[2].weight /= scales


def hurt_rows(kind):
    rows = surface(COUNT, 6)
    return {
        "surface": rows,
        "noise": torch.randn(COUNT, 6),
        "identical": rows[:1].repeat(COUNT, 1),
        "lattice": (2 * rows).round(),
        "zeros": rows * (torch.rand(COUNT, 1) < 0.1) * torch.tensor([1, 0, 1, 1, 0, 1]),
        "offset": rows + 1e4,
        "outliers": rows.index_fill(0, torch.tensor([5, 4000]), 1e9),
        "scales": rows * 10 ** (12 * torch.rand(COUNT, 1) - 6),
    }[kind]


@pytest.mark.parametrize(
    ("weights", "rows"),
    [
        *(("plain", kind) for kind in ("noise", "identical", "offset", "outliers", "scales")),
        *((kind, "surface") for kind in ("dead layer", "linear layer", "uneven scales")),
        *((kind, "lattice") for kind in ("units at zero", "opposite twins")),
        *(("no biases", kind) for kind in ("zeros", "scales")),
    ],
)
@torch.no_grad()
def test_each_row_is_as_accurate_as_its_own_size_allows(cpu, weights, rows):
    stack, rows = torch_stack(WIDTHS, nn.Identity), hurt_rows(rows)
    hurt_weights(weights, stack)
    expected = in_float64(stack, rows)
    sizes = rows.abs().amax(1, keepdim=True).double() + (weights != "no biases")
    each, pooled = both(cpu, stack, rows)
    assert ((each - expected).abs() <= 1e-5 * sizes).all()
    assert ((pooled - expected.amax(0)).abs() <= 1e-5 * sizes.max()).all()


@torch.no_grad()
def test_opposite_outliers_that_a_relu_cuts_off_leave_no_error(cpu):
    stack, rows = torch_stack([4, 64, 256, 256, 4], nn.Identity), surface(COUNT, 4)
    stack[0].weight[:, 3], stack[0].weight[:3, 3] = 0, 1
    stack[1].weight[:3], stack[1].bias[:3] = 1, 5
    rows[:, 3], rows[1] = 0, rows[0]
    rows[:2, 3] = torch.tensor([-1e6, 1e6])
    found = ungrouped(cpu, shared_mlp, SharedMLP.from_torch(stack).fold(), rows)  # in one tile
    assert_near(found[0, :1], in_float64(stack, rows[:1]))


def ungrouped(cpu, op, layers, rows):
    """Runs folded layers with each 1,024 adjacent rows as a group."""
    order = torch.arange(len(rows), dtype=torch.int32)[None]
    weights, biases = zip(*layers, strict=True)
    return cpu(op, rows[None], None, None, order, weights, biases, False, torch.float32)


def exactly(layers, rows):
    rows = rows.double()
    for index, (weight, bias) in enumerate(layers):
        rows = (rows.relu() if index else rows) @ weight[0].double().T + bias
    return rows


def random_layers(widths, bias_size):
    return [
        (torch.randn(1, outputs, inputs) / inputs**0.5, bias_size * torch.randn(1, outputs))
        for inputs, outputs in pairwise(widths)
    ]


def worst_row(found, expected):
    return ((found - expected).abs().amax(1) / expected.abs().amax(1)).max()


@pytest.mark.parametrize("bias_size", [0, 1e-6, 1])
@pytest.mark.parametrize("decades", [6, 15])
def test_small_rows_keep_their_precision_beside_huge_ones(cpu, bias_size, decades):
    """One tile of each group is far smaller than the rest, and points another way."""
    layers = random_layers([3, 64, 256, 128, 8], bias_size)
    rows = (1 + 0.01 * torch.rand(9, 32, 32, 3)) * 10**decades
    rows[:, 0] = -torch.rand(9, 32, 3) * 10**-decades
    rows[..., 1:] *= 1e-20  # a wide range in these too would hide the first one's rounding
    rows = rows.flatten(0, 2)
    assert worst_row(ungrouped(cpu, shared_mlp, layers, rows)[0], exactly(layers, rows)) < 1e-4


def test_the_pool_finds_a_small_maximum_beside_huge_rows(cpu):
    """Each output is relu(-x), which only the small rows switch on."""
    signs = torch.tensor([-1.0, 1.0]).repeat(64)
    both_signs = (signs.view(1, 128, 1), torch.zeros(1, 128))
    mean_of_negated = ((signs < 0).repeat(1, 256, 1) / 64, torch.zeros(1, 256))
    rows = 1e9 * (1 + torch.rand(9 * 1024, 1))
    rows[:32] = -(2**-10)
    pooled, _ = ungrouped(cpu, shared_mlp_max, [both_signs, mean_of_negated], rows)
    assert_identical(pooled, torch.full((1, 256), 2**-10))


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_rows_of_every_size_keep_their_precision(cpu, seed):
    torch.manual_seed(seed)
    stack = SharedMLP.head([3, 64, 256, 128, 5]).eval()
    for layer in stack.layers:
        layer.linear.bias.zero_()
    rows = F.normalize(torch.randn(12_000, 3)) * 10 ** (12 * torch.rand(12_000, 1) - 6)
    assert worst_row(cpu(stack, rows), exactly(stack.fold(), rows)) < 1e-4


@pytest.mark.parametrize("bias_size", [0, 1])
@pytest.mark.parametrize("unit_scale", [1, 1e-6])
def test_a_huge_input_that_a_relu_cuts_off_leaves_no_error(cpu, bias_size, unit_scale):
    """Three units are on and huge for most rows. The few rows where they are off are small."""
    layers = random_layers([4, 64, 256, 256, 64], bias_size)
    (first, first_bias), (second, _) = layers[:2]
    first[0, :, 3], first[0, :3, 3] = 0, 1
    first[0, :3] *= unit_scale
    first_bias[0, :3] *= unit_scale
    second[0, :, :3] /= unit_scale
    rows = 1 + 0.01 * torch.rand(9 * 1024, 4)
    rows[:, 3] *= 1e6
    rows[::1024, 3] *= -1
    expected = exactly(layers, rows)
    assert worst_row(ungrouped(cpu, shared_mlp, layers, rows)[0], expected) < 1e-4
    maxima = expected.amax(0)
    held_by_small_rows = expected.argmax(0) % 1024 == 0
    pooled, _ = ungrouped(cpu, shared_mlp_max, layers, rows)
    assert held_by_small_rows.any()
    assert_close(
        pooled[0, held_by_small_rows].double(), maxima[held_by_small_rows], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("place", ["row", "infinite row", "hidden weight", "last weight"])
def test_nan_shows_only_where_it_belongs(cpu, place):
    stack, rows = torch_stack(WIDTHS), surface(COUNT, 6)
    targets = {"hidden weight": stack[3].weight.data[5], "last weight": stack[9].weight.data[2]}
    targets.get(place, rows[777])[0] = torch.inf if place == "infinite row" else torch.nan
    expected = in_float64(stack, rows)
    assert expected.isnan().any()
    each, pooled = both(cpu, stack, rows)
    assert_near(each, expected)
    assert_near(pooled, expected.amax(0, keepdim=True))


def test_the_pool_finds_lone_maxima_and_sends_them_its_gradient(cpu):
    stack, rows = torch_stack([6, 64, 128, 1000], nn.Identity), 0.2 * surface(2 * COUNT, 6)
    rows[::997] += 0.3 * torch.randn_like(rows[::997])
    exact, rows = rows.double().requires_grad_(), rows.requires_grad_()
    expected = in_float64(stack, exact).max(0).values
    pooled = cpu(SharedMLPMax.from_torch(stack), rows)[0]
    assert_near(pooled, expected)
    (pooled.sum() + expected.sum()).backward()
    assert_close(rows.grad.double(), exact.grad, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_point_nets_on_packed_clouds_with_absent_points(cpu):
    net, sizes = with_trained_norms(PointNet(6, 3)), [COUNT + 2000, 0, 1, 40, COUNT + 1500]
    rows, mask = surface(sum(sizes), 6), torch.rand(sum(sizes)) < 0.9
    rows[~mask] = torch.nan
    found = cpu(net, rows, offsets_of(sizes), mask)
    assert_near(found, net.double()(rows.double(), offsets_of(sizes), mask))
