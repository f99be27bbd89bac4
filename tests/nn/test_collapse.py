"""Clouds that are large enough for the CPU kernels to collapse their stable ReLUs."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pointops.nn import PointNet, SharedMLP, SharedMLPMax
from pointops.ops.shared_mlp import shared_mlp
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
    ungrouped = torch.arange(COUNT, dtype=torch.int32)[None]  # puts both in one tile
    weights, biases = zip(*SharedMLP.from_torch(stack).fold(), strict=True)
    found = cpu(
        shared_mlp, rows[None], None, None, ungrouped, weights, biases, False, torch.float32
    )
    assert_near(found[0, :1], in_float64(stack, rows[:1]))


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
