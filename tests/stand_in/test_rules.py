"""Each kind of fault shows on the stand-in. On a card, these tests check its claims."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import pointops
from pointops import backend
from tests.cuda.checks import waits_forbidden
from tests.examples import assert_identical
from tests.stand_in.card import recording
from tests.stand_in.rounding import to_tf32
from tests.stand_in.rules import LARGEST_EIGH_BATCH

pytestmark = pytest.mark.gpu


@pytest.fixture
def x():
    return torch.rand(4, 4, device="cuda")


def test_values_survive_views_writes_copies_and_files():
    host = torch.randn(3, 4)
    x = host.cuda()
    assert x.device == torch.device("cuda", 0) and type(x) is torch.Tensor
    for tensor in (x, host):
        tensor.T[1:].mul_(2)
    assert_identical(torch.add(x, x, out=x.new_empty(0)).cpu(), 2 * host)
    torch.save(copy.deepcopy(x), file := io.BytesIO())
    assert_identical(torch.load(io.BytesIO(file.getvalue())), x)


MIXED = {
    "sum": lambda x: x + x.cpu(),
    "product": lambda x: x @ x.cpu(),
    "cat": lambda x: torch.cat([x, x.cpu()]),
    "mask": lambda x: x.masked_fill(x.cpu() > 0, 1),
    "index_select": lambda x: x.index_select(0, torch.tensor([1])),
    "writing to the host": lambda x: torch.tensor(1.0).add_(x.sum()),
    "indexing the host": lambda x: x.cpu()[x.argmax(1)],
    "module": lambda x: torch.nn.Linear(4, 4)(x),
    "generator": lambda x: x.normal_(generator=torch.Generator()),
}


@pytest.mark.parametrize("name", MIXED)
def test_devices_do_not_mix(x, name):
    with pytest.raises(RuntimeError, match="device"):
        MIXED[name](x)


def test_scalars_and_indices_may_be_on_the_host(x):
    assert_identical((x * torch.tensor(2.0))[torch.tensor([1])].cpu(), 2 * x.cpu()[1:2])


def test_numpy_cannot_read_the_device(x):
    with pytest.raises(TypeError, match="cuda:0"):
        x.numpy()


LACKING = {
    "integer product": lambda x: x.long() @ x.long(),
    "resizing bytes": lambda x: F.interpolate(x.byte()[None, None], 8, mode="bilinear"),
    "histogram": lambda x: x.histogram(4),
    "maxima of bools": lambda x: x.bool().scatter_reduce(0, x.long(), x.bool(), "amax"),
}


@pytest.mark.parametrize("name", LACKING)
def test_cuda_lacks_some_of_the_cpus_ops(x, name):
    LACKING[name](x.cpu())
    with pytest.raises(NotImplementedError):
        LACKING[name](x)


WAITS = {
    "item": lambda x: x.sum().item(),
    "branch": lambda x: bool(x.any()),
    "download": lambda x: x.tolist(),
    "upload": lambda x: x.new_tensor([1, 2]),
    "mask": lambda x: x[x > 0.5],
    "list of indices": lambda x: x[:, [0, 2]],
    "nonzero": lambda x: x.nonzero(),
    "bincount": lambda x: x.argmax(1).bincount(),
    "voxel_downsample": lambda x: pointops.voxel_downsample(x, 0.1),
}


@pytest.mark.parametrize("name", WAITS)
def test_waits_show(x, name):
    with waits_forbidden(), pytest.raises(RuntimeError, match="synchronizing"):
        WAITS[name](x)


def test_work_on_the_device_does_not_wait(x):
    with waits_forbidden():
        x[x > 0.5] = 0
        found = (x @ x)[x.argmax(1)].where(x > 0, 1)
    assert found.isfinite().all()


def test_a_divisor_is_inverted_first():
    host = torch.rand(1000)
    found = (host.cuda() / 3).cpu()
    assert_identical(found, host * (1 / 3))
    assert not found.equal(host / 3)


def test_the_device_has_its_own_random_numbers():
    def drawn(device):
        torch.manual_seed(1)
        return torch.rand(5, device=device).tolist()

    assert drawn("cuda") == drawn("cuda") != drawn("cpu")


def test_autocast_follows_cudas_lists(x):
    weight = (1000 * x).requires_grad_()
    with torch.autocast("cuda"):
        product = weight @ weight
        assert product.dtype == torch.float16 and product.isinf().any()
        assert (x @ x).softmax(1).dtype == torch.float32
        (x @ weight).softmax(1)[0, 0].backward()
    assert weight.grad.dtype == torch.float32 and weight.grad.is_cuda


@pytest.mark.stand_in
def test_convolutions_use_tf32_by_default():
    image, weight = torch.randn(1, 8, 5, 5), torch.randn(8, 8, 3, 3)
    found = F.conv2d(image.cuda(), weight.cuda()).cpu()
    assert_close(found, F.conv2d(to_tf32(image), to_tf32(weight)))
    assert 1e-4 < (found - F.conv2d(image, weight)).abs().max() < 1e-1


@pytest.mark.stand_in
def test_wide_unsigned_types_can_only_be_copied_and_compared():
    depth = torch.tensor([0, 60000], dtype=torch.uint16).cuda()
    assert (depth != 0).tolist() == [False, True] and depth.float().tolist() == [0, 60000]
    with pytest.raises(NotImplementedError, match="uint16"):
        depth.sort()


@pytest.mark.stand_in
def test_eigh_has_a_largest_batch():
    matrices = torch.eye(3, device="cuda").expand(LARGEST_EIGH_BATCH + 1, 3, 3)
    assert (torch.linalg.eigh(matrices[1:]).eigenvalues == 1).all()
    with pytest.raises(RuntimeError, match="cusolver"):
        torch.linalg.eigh(matrices)


@pytest.mark.stand_in
def test_a_kernel_cannot_read_host_memory(x):
    with pytest.raises(RuntimeError, match="illegal memory access"):
        backend.launch("knn", x[None], x.cpu()[None])


@pytest.mark.stand_in
def test_launches_and_waits_are_counted(x):
    with recording() as record:
        (x.T + 1).sum().item()
    assert record.launches == ["aten::add.Tensor", "aten::sum.dim_IntList"]
    assert record.waits == ["aten::_local_scalar_dense"]
    with recording() as record:
        pointops.knn(x, 2)
    assert "pointops::knn" in record.launches and record.waits == []


@pytest.mark.stand_in
def test_attention_that_would_plan_for_each_shape_shows():
    host = torch.randn(1, 2, 5, 8)
    tokens, mask = host.cuda().half(), torch.ones(5, 5).tril().bool()
    with recording() as record:
        found = F.scaled_dot_product_attention(tokens, tokens, tokens, mask.cuda())
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            F.scaled_dot_product_attention(tokens, tokens, tokens)
    assert record.launches.count("cuDNN attention") == 1
    expected = F.scaled_dot_product_attention(host, host, host, mask)
    assert_close(found.float().cpu(), expected, atol=5e-3, rtol=0)
