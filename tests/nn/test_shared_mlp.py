import pytest
import torch
from torch import nn

from pointops.nn import SharedMLP, SharedMLPMax
from tests.examples import assert_identical, offsets_of
from tests.nn.stacks import assert_near, in_float64, surface, torch_stack

WIDTHS = [
    [1, 1],
    [3, 7],
    [9, 70],
    [5, 33, 2],
    [6, 64, 128, 200],
    [70, 19, 130, 9, 50],
    [4] + [12] * 18,
]


def pooled(rows):
    return rows.amax(0) if len(rows) else rows.sum(0)


@pytest.mark.parametrize("widths", WIDTHS, ids=str)
@pytest.mark.parametrize("last", [nn.ReLU, nn.Identity, nn.Tanh])
def test_packed_masked_clouds_match_float64(run, widths, last):
    stack, sizes = torch_stack(widths, last), [1, 0, 31, 33, run.size(2500, 300), 4]
    rows, mask = surface(sum(sizes), widths[0]), torch.rand(sum(sizes)) < 0.9
    mask[-4:] = False
    expected = in_float64(stack, rows).where(mask[:, None], 0)
    rows[~mask] = torch.nan
    assert_near(run(SharedMLP.from_torch(stack), rows, offsets_of(sizes), mask), expected)
    maxima = [
        pooled(part[kept])
        for part, kept in zip(expected.split(sizes), mask.split(sizes), strict=True)
    ]
    assert_near(
        run(SharedMLPMax.from_torch(stack), rows, offsets_of(sizes), mask), torch.stack(maxima)
    )


@pytest.mark.parametrize("shape", [(3, 70), (1, 1), (2, 0), (0, 5)])
def test_batches(run, shape):
    stack, rows = torch_stack([4, 20, 9]), torch.randn(*shape, 4)
    expected = in_float64(stack, rows.flatten(0, 1)).reshape(*shape, 9)
    assert_near(run(SharedMLP.from_torch(stack), rows), expected)
    maxima = expected.amax(1) if shape[1] else expected.sum(1)
    assert_near(run(SharedMLPMax.from_torch(stack), rows), maxima)


@pytest.mark.parametrize("kind", ["surface", "noise", "identical", "offset", "spike", "ulps"])
@pytest.mark.parametrize("widths", [[6, 300], [6, 64, 128, 160]], ids=str)
def test_pruning_changes_no_bit(kernels, threads, kind, widths):
    count = kernels.size(7000, 2600)  # too few to collapse, which rounds differently
    rows = {
        "surface": surface(count, 6),
        "noise": torch.randn(count, 6),
        "identical": torch.randn(1, 6).repeat(count, 1),
        "offset": 1e4 + surface(count, 6),
        "spike": surface(count, 6).index_fill(0, torch.tensor(count // 3), 40),
        "ulps": torch.randn(1, 6) * (1 + 2.0**-23 * torch.randint(3, (count, 6))),
    }[kind]
    stack = torch_stack(widths, nn.Identity)
    dense = kernels(SharedMLP.from_torch(stack), rows).amax(0, keepdim=True)
    for count in (1, 2):
        threads(count)
        assert_identical(kernels(SharedMLPMax.from_torch(stack), rows), dense)


@pytest.mark.parametrize("place", ["row", "weight of a dead unit", "last weight", "variance"])
def test_nan_shows(run, place):
    stack, rows = torch_stack([3, 150, 120, 8]), surface(run.size(3000, 1100), 3)
    stack[1].bias.data[0] = -100
    target = {
        "row": rows[777],
        "weight of a dead unit": stack[3].weight.data[5],
        "last weight": stack[6].weight.data[2],
        "variance": stack[4].running_var,
    }[place]
    target[0] = torch.nan
    expected = in_float64(stack, rows)
    assert expected.isnan().any()
    assert_near(run(SharedMLP.from_torch(stack), rows), expected)
    assert_near(run(SharedMLPMax.from_torch(stack), rows), expected.amax(0, keepdim=True))


def test_a_layer_with_no_live_unit(run):
    stack, rows = torch_stack([3, 9, 5], nn.Identity), torch.rand(1200, 3)
    stack[1].bias.data.fill_(-100)
    assert_near(run(SharedMLPMax.from_torch(stack), rows), in_float64(stack, rows)[:1])


@pytest.mark.parametrize("change", ["optimizer", "load_state_dict", "data", "to"])
def test_the_next_call_uses_changed_weights(kernels, change):
    stack, rows = torch_stack([3, 16, 4], nn.Identity), torch.randn(50, 3)
    module = SharedMLP.from_torch(stack)
    before = kernels(module, rows)
    snapshot = module.frozen()
    if change == "optimizer":
        before.sum().backward()
        torch.optim.Adam(module.parameters(), 0.1, fused=True).step()
    elif change == "load_state_dict":
        module.load_state_dict(SharedMLP([3, 16, 4]).state_dict())
    elif change == "data":
        module.layers[0].norm.running_mean.data += 1
    else:
        module.to(torch.bfloat16).to(torch.float32)
    after = kernels(module, rows)
    assert (after - before).abs().max() > 1e-3
    assert_near(after, kernels(module.double(), rows.double()))
    assert_identical(kernels(snapshot, rows), before)


def test_from_torch_reads_convolutions_without_bias_or_affine(run):
    first = nn.Sequential(nn.Conv1d(3, 8, 1, bias=False), nn.BatchNorm1d(8, eps=0.1, affine=False))
    stack = nn.Sequential(first, nn.ReLU(), nn.Conv1d(8, 2, 1))
    stack(torch.randn(4, 3, 9))
    x = torch.randn(2, 3, 40)
    expected = in_float64(stack.eval(), x).mT
    assert_near(run(SharedMLP.from_torch(stack), x.mT), expected)


@pytest.mark.parametrize(
    "parts",
    [
        [],
        [nn.Conv1d(3, 4, 3)],
        [nn.Linear(3, 4), nn.Linear(4, 4)],
        [nn.Linear(3, 4), nn.GELU()],
        [nn.Linear(3, 4), nn.ReLU(), nn.BatchNorm1d(4)],
        [nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4)],
        [nn.Linear(3, 4), nn.ReLU(), nn.Linear(5, 4)],
        [nn.Linear(3, 4), nn.BatchNorm1d(4, track_running_stats=False)],
    ],
)
def test_from_torch_declines_other_functions(parts):
    with pytest.raises(ValueError, match=r"cannot|no Conv1d"):
        SharedMLP.from_torch(parts)


def test_bad_inputs():
    module = SharedMLP([3, 4]).eval()
    with pytest.raises(ValueError, match="rows of 3 columns"):
        module(torch.rand(2, 3, 10))
    with pytest.raises(ValueError, match="mask"):
        module(torch.rand(10, 3), mask=torch.ones(10))
    with pytest.raises(TypeError, match="float64"):
        module(torch.rand(10, 3).double())
    with pytest.raises(ValueError, match="offsets must rise"):
        module(torch.rand(10, 3), [4, 10])


@pytest.mark.parametrize("widths", [[4, 45], [4, 9, 45]], ids=str)
def test_small_clouds_pool_ties_to_the_first_row_and_show_nan(run, widths):
    stack, rows = torch_stack(widths, nn.Identity), torch.randn(6, 10, 4).repeat(1, 2, 1)
    module, rows = SharedMLPMax.from_torch(stack), rows.requires_grad_()
    run(module, rows).sum().backward()
    assert rows.grad[:, :10].any() and not rows.grad[:, 10:].any()
    rows.data[2, 13, 1] = torch.nan
    assert_near(run(module, rows), in_float64(stack, rows.flatten(0, 1)).view(6, 20, -1).amax(1))
