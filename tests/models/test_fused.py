"""surface-net's kernels give what its plain-torch form gives."""

import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import pointops
from bench.sensors import FRAMES, sensor_frame
from pointops import backend, decode_srgb
from pointops.models import FrameStream, SurfaceNet, decompose, decompose_cloud, load
from pointops.models.base.field import VoxelField
from pointops.models.base.resizing import working_size
from pointops.models.networks.surface import fused_frame
from tests import shapes
from tests.cuda.checks import ONE_LEVEL, largest_difference
from tests.examples import assert_identical, sample_frame


def plain(*frame, **options):
    with pointops.use_reference():
        return decompose(*frame, device="cpu", **options)


def assert_same(found, expected, tolerance=ONE_LEVEL / 4):
    for layer in ("albedo", "normals", "light", "valid"):
        assert largest_difference(getattr(found, layer), getattr(expected, layer)) < tolerance, (
            layer
        )
    assert_close(found.shading, expected.shading, atol=tolerance, rtol=tolerance)
    assert_close(
        found.points, expected.points, atol=1e-4 * expected.points.abs().median(), rtol=1e-3
    )


def variant(kind):
    rgb, depth, camera = map(torch.tensor, sample_frame(9))  # 54 x 72, so that rows have tails
    linear, far = decode_srgb(rgb / 255), depth.float()
    options = {"color_space": "linear"}
    match kind:
        case "8 bits":
            return (rgb, depth, camera), {}
        case "16 bits and a skew":
            camera[0, 1] = 3
            return ((rgb.int() * 257).to(torch.uint16), far, camera), {"color_space": "srgb"}
        case "a mask":
            options["mask"] = mask = torch.zeros(depth.shape, dtype=torch.bool)
            mask[9:31, 33:] = torch.rand(22, 39) < 0.9
            linear[~mask] = torch.nan
        case "a backdrop":
            far[:25] = 1e6
        case "gaps and a stray":
            far[:9] *= 300
            far[:, :7] *= 1e4
            far[30, 30] = 1e-3
        case "a lamp":
            linear[3:9, 3:9], linear[20, 20], linear[21, 21, 0] = 1e4, 20, -1
        case "a dark ground":
            linear[:, 12:] *= 1e-3
        case "black":
            linear *= 0
        case "a column":
            return (rgb[:, 30:31], depth[:, 30:31], None), {}
        case "a pixel":
            return (rgb[30:31, 30:31], depth[30:31, 30:31], None), {}
    return (linear, far, camera), options


KINDS = ["8 bits", "16 bits and a skew", "a mask", "a backdrop", "gaps and a stray", "a lamp"]
KINDS += ["a dark ground", "black", "a column", "a pixel"]


@pytest.mark.parametrize("kind", KINDS)
def test_frames_of_every_kind(kernels, kind):
    frame, options = variant(kind)
    network = small_network() if kernels.small and kind != KINDS[0] else load()
    found = kernels(decompose, *frame, model=network, device=kernels.device, **options)
    assert_same(found, plain(*frame, model=network, **options))


def small_network():
    """Its widths fill no vector, and it has every number of blocks."""
    return SurfaceNet(side=24, widths=(5, 19, 33, 70), blocks=(2, 1, 3, 1)).eval()


def test_any_configuration_and_weights_that_change(cpu):
    frame, network = sample_frame(8), small_network()
    for _ in range(2):
        assert_same(decompose(*frame, model=network), plain(*frame, model=network))
        network.cells.slopes.bias.data += 0.5


@pytest.mark.parametrize("entry", FRAMES, ids=lambda entry: entry.split()[0])
def test_sensor_frames_are_within_a_level(data, entry):
    frame = sensor_frame(entry).resized(480, 640)[1:]
    rgb, depth, camera = frame
    expected = plain(*frame)
    assert_same(decompose(*frame), expected, ONE_LEVEL)
    rescaled = decompose(rgb, np.where(expected.valid, depth / 1000, 0), camera)
    assert largest_difference(rescaled.albedo, expected.albedo) < ONE_LEVEL


def test_threads_change_no_bit(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(tuple(decompose(*sample_frame(2))))
    assert_identical(*results)


@pytest.mark.parametrize("side", [8, 13, 84, 200])
def test_every_grid_fits_its_buffers(side):
    lengths = torch.logspace(0, 4.5, 90).long().unique().tolist()
    for shape in itertools.product(lengths, repeat=2):
        rows, columns = working_size(shape, side, 8)
        assert rows * columns <= fused_frame._most_cells(side)
        assert rows <= fused_frame._most_rows(side, shape[0])


def test_a_frame_takes_few_calls(monkeypatch):
    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            calls.extend([op] * (not op.is_view and "empty" not in op.name()))
            return op(*args, **(kwargs or {}))

    calls, frame, launch = [], sample_frame(1), backend.launch
    decompose(*frame)
    for module in (backend, fused_frame):
        monkeypatch.setattr(module, "launch", lambda *x: calls.append(launch(*x)))
    with Counter():
        decompose(*frame)
    assert 10 < len(calls) < 40


@pytest.mark.parametrize("model", ["surface-net", "point-net-local", "tlpnet"])
def test_a_stream_keeps_the_scale_of_its_first_lit_frame(model):
    rgb, depth, camera = sample_frame(6)
    stream = FrameStream(model)
    stream(0 * rgb, depth, camera)
    assert_close(stream(rgb, depth, camera), decompose(rgb, depth, camera, model=model))
    half, scale = (rgb[:, :50], depth[:, :50], camera), stream.albedo_scale.clone()
    found, alone = stream(*half), decompose(*half, model=model)
    assert stream.albedo_scale.equal(scale)
    factor = found.albedo.mean() / alone.albedo.mean()
    assert abs(factor - 1) > 1e-3
    assert_close((found.albedo, found.shading), (alone.albedo * factor, alone.shading / factor))


def test_a_stream_reuses_its_memory_and_decompose_does_not():
    frame, stream = sample_frame(6), FrameStream()
    for split, places in ((stream, 1), (decompose, 2)):
        results = [split(*frame) for _ in range(2)]
        assert len({result.albedo.data_ptr() for result in results}) == places


def test_a_scan(kernels):
    xyz, normals = shapes.torus(kernels.size(3000, 400))
    cloud = torch.tensor(shapes.painted(3 * xyz, normals))
    cloud[7, 0] = torch.nan
    options = {"color_space": "linear", "normals": normals, "model": small_network()}
    with pointops.use_reference():
        expected = decompose_cloud(cloud, device="cpu", **options)
    assert_same(kernels(decompose_cloud, cloud, device=kernels.device, **options), expected)


def test_a_field_is_exact_for_a_slope_and_zero_outside(run):
    voxels = torch.cartesian_prod(*[torch.arange(-3.0, 4)] * 3).double()
    inside = torch.rand(1500, 3) * 1.5 - 0.6
    points = torch.cat([inside, torch.tensor([[9, 0, 0], [torch.nan, 0, 0], [0, torch.inf, 0]])])

    def read(voxels, points):
        return VoxelField(voxels, 0.3, 0.3 * (voxels.float() + 0.5)).vectors_at(points)

    assert_close(run(read, voxels, points), torch.cat([inside, torch.zeros(3, 3)]))
