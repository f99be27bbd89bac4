"""What every op owes torch: any strides, any threads, gradients, fake kernels and compilation."""

from functools import partial
from inspect import isfunction

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import pointops
from pointops.examples import EXAMPLES, thirds
from tests.examples import CAMERA, assert_identical, cloud, with_trained_norms

CALLS = {name: example.call for name, example in EXAMPLES.items()}
DIFFERENTIABLE = {name: CALLS[name] for name in EXAMPLES if EXAMPLES[name].differentiable}


def total(outputs):
    return sum(x.sum() for x in tree_leaves(outputs) if x.is_floating_point())


def test_every_op_has_an_example():
    functions = [getattr(pointops, name) for name in pointops.__all__]
    ops = [f.__name__ for f in functions if isfunction(f) and "pointops.ops." in f.__module__]
    assert len(ops) >= 9 and set(ops) <= set(EXAMPLES)


@pytest.mark.parametrize("name", CALLS)
def test_strides_do_not_matter(run, name):
    def views(wide):
        return [wide[:, :3], wide[:, :3].T.contiguous().T, wide[:1, :3].expand(48, 3)]

    wide = torch.randn(48, 6, device=run.device)
    for view in views(wide):
        assert_identical(run(CALLS[name], view), run(CALLS[name], view.contiguous()))
    if name in DIFFERENTIABLE:
        strided, packed = wide.requires_grad_(), wide.detach()[:, :3].contiguous().requires_grad_()
        total(run(CALLS[name], strided[:, :3])).backward()
        total(run(CALLS[name], packed)).backward()
        assert_close(strided.grad[:, :3], packed.grad)


@pytest.mark.parametrize("name", CALLS)
def test_every_back_end_and_thread_count_gives_the_same_bits(kernels, threads, monkeypatch, name):
    rows = cloud("holes" if name in DIFFERENTIABLE else "volume", kernels.size(40_000, 1200))
    threads(5)
    found = kernels(CALLS[name], rows)
    assert_identical(kernels(CALLS[name], rows), found)
    threads(1)
    monkeypatch.undo()  # back to this processor's default kernels
    if name == "backproject":  # pow is not rounded alike everywhere
        assert_close(found, CALLS[name](rows), equal_nan=True)
    else:
        assert_identical(found, CALLS[name](rows))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("reference", [False, True])
def test_gradcheck(name, reference):
    rows = torch.randn(24, 3, dtype=torch.float64, requires_grad=True)
    with pointops.use_reference(reference):
        assert torch.autograd.gradcheck(DIFFERENTIABLE[name], rows, eps=1e-7, atol=1e-4)


def test_gradcheck_of_intrinsics():
    depth = torch.rand(2, 3, 4, dtype=torch.float64) + 1
    depth[0, 0, 0] = 0

    def points(upper):
        return pointops.backproject(
            depth, CAMERA + torch.nn.functional.pad(upper.triu(), (0, 0, 0, 1))
        ).nan_to_num()

    assert torch.autograd.gradcheck(
        points, torch.rand(2, 2, 3, dtype=torch.float64, requires_grad=True)
    )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("kind", ["holes", "duplicates", "lattice"])
def test_gradients_are_finite_on_degenerate_input(run, name, kind):
    rows = cloud(kind, 120).requires_grad_()
    outputs = tree_map_only(torch.Tensor, torch.nan_to_num, run(CALLS[name], rows))
    total(outputs).backward()
    present = rows.isfinite().all(1)
    assert rows.grad[present].isfinite().all()
    if name not in ("backproject", "rgbd_to_cloud"):
        assert (rows.grad[~present] == 0).all()


class RecordOps(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "pointops":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


def small_network(training=False):
    widths = {"encoder_widths": (8, 16), "transform_widths": (8,), "decoder_widths": (8,)}
    network = with_trained_norms(pointops.nn.PointNet(3, 2, **widths)).train(training)
    return lambda rows: network(rows, thirds(rows), rows[:, 0] < 1)


@pytest.mark.parametrize("name", [*CALLS, "inference", "training"])
def test_opcheck(name):
    call = CALLS.get(name) or small_network(name == "training")
    with RecordOps() as record:
        result = call(torch.randn(48, 3, requires_grad=True))
        if name == "training":
            result.sum().backward()
    assert record.calls
    for op, args in dict(record.calls).items():
        torch.library.opcheck(
            op,
            tree_map_only(
                torch.Tensor,
                lambda x: x.detach().requires_grad_(x.requires_grad and name != "training"),
                args,
            ),
        )


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiles_as_one_graph(compiler):
    calls = [*CALLS.values(), small_network(), small_network(training=True)]

    def everything(rows):
        return [call(rows) for call in calls]

    compiled = torch.compile(everything, fullgraph=True, backend=compiler)
    rows = torch.randn(48, 3, requires_grad=compiler == "aot_eager")
    with torch.set_grad_enabled(rows.requires_grad):
        found, expected = compiled(rows), everything(rows)
    assert_close(found, expected)
    if rows.requires_grad:
        gradient = partial(torch.autograd.grad, inputs=rows)
        assert_close(gradient(total(found)), gradient(total(expected)), atol=1e-4, rtol=1e-4)


def test_compiled_calls_still_check_offsets():
    compiled = torch.compile(pointops.knn, fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match="offsets must rise"):
        compiled(torch.rand(10, 3), 2, offsets=torch.tensor([4, 10]))
