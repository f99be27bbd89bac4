import copy

import torch
from torch.testing import assert_close

from pointops.nn import PointNet
from tests.examples import offsets_of, with_trained_norms


def odd_network():
    widths = {"encoder_widths": (20, 45, 90), "transform_widths": (17,), "decoder_widths": (70, 12)}
    return with_trained_norms(PointNet(4, 5, **widths))


def test_packed_clouds_equal_each_cloud_alone_in_float64(run):
    network, sizes = odd_network(), [40, 0, 1, run.size(1500, 200)]
    rows, mask = torch.randn(sum(sizes), 4), torch.rand(sum(sizes)) < 0.8
    exact = copy.deepcopy(network).double()
    parts = zip(rows.double().split(sizes), mask.split(sizes), strict=True)
    expected = torch.cat([exact(part[kept]) for part, kept in parts])
    for module in (network.frozen(), network):
        found = run(module, rows.where(mask[:, None], torch.inf), offsets_of(sizes), mask)
        assert_close(found[mask].double(), expected, atol=2e-5, rtol=2e-5)
        assert (found[~mask] == 0).all()


def test_gradients_in_eval_mode_match_float64(kernels):
    network, rows, mask = odd_network(), torch.randn(2, 60, 4), torch.rand(2, 60) < 0.8
    weights = torch.randn(2, 60, 5)
    gradients = []
    for module, x in ((copy.deepcopy(network).double(), rows.double()), (network, rows)):
        (kernels(module, x.requires_grad_(), mask=mask) * weights).sum().backward()
        gradients.append([tensor.grad.double().cpu() for tensor in (x, *module.parameters())])
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_wide_packed_clouds_train_as_an_even_batch_does():
    network = PointNet(20, 2, encoder_widths=(8, 16), transform_widths=(8,), decoder_widths=(8,))
    rows = torch.randn(3, 30, 20)
    assert_close(
        network(rows.flatten(0, 1), [0, 30, 60, 90]),
        network(rows).flatten(0, 1),
        atol=1e-4,
        rtol=1e-4,
    )


def test_a_cloud_in_parts_gives_the_result_of_the_whole(run):
    net = with_trained_norms(PointNet(4, 2, encoder_widths=(8, 40), decoder_widths=(24,)))
    rows, mask = torch.randn(90, 4), torch.arange(90) % 60 < 30  # the second part is all absent
    expected = run(net, rows, mask=mask)
    parts = list(zip(rows.to(run.device).split(30), mask.to(run.device).split(30), strict=True))
    finish = net.streamed(lambda: parts)
    found = torch.cat([finish(*part) for part in parts]).cpu()
    assert_close(found, expected, atol=1e-5, rtol=1e-5)
    assert not found.requires_grad
