import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pointops import backproject, scale_intrinsics
from tests.examples import CAMERA, assert_identical


@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (5, 257), (2, 3, 40, 300)])
def test_points_project_back_to_their_pixels(run, dtype, shape):
    depth = torch.rand(shape, dtype=dtype) + 0.5
    cameras = CAMERA.to(dtype).repeat(*shape[:-2], 1, 1)
    cameras[..., :2, :] += torch.rand(*shape[:-2], 2, 3).triu()  # each its own, with skew
    points = run(backproject, depth, cameras, depth_scale=4)
    assert_identical(points[..., 2], depth / 4)
    pixels = (cameras.double()[..., None, None, :, :] @ points.double()[..., None])[..., 0]
    expected = np.broadcast_to(np.stack(np.mgrid[: shape[-2], : shape[-1]][::-1], -1), (*shape, 2))
    np.testing.assert_allclose(
        pixels[..., :2] / pixels[..., 2:], expected, atol=1000 * torch.finfo(dtype).eps
    )


@pytest.mark.parametrize("stored", [torch.uint16, torch.float32, torch.float16])
def test_depth_scale_applies_to_every_type(run, stored):
    points = run(backproject, torch.full((2, 2), 2000).to(stored), CAMERA, depth_scale=1000)
    assert_identical(points[..., 2], torch.full((2, 2), 2.0))


def test_holes(run):
    integers = torch.tensor([[0, 65535, 1, 65534]], dtype=torch.uint16)
    floats = torch.tensor([[0, -1, torch.nan, torch.inf, 1e-20, 65535, 1e20]])
    for depth, holes in ((integers, 2), (floats, 4)):
        points = run(backproject, depth, CAMERA, torch.ones(*depth.shape, 3))[0]
        assert points[:holes, :3].isnan().all()
        assert points[holes:].isfinite().all()
        assert (points[:, 3:] == 1).all()


@pytest.mark.parametrize("stored", [torch.uint8, torch.uint16, torch.float32, torch.float64])
@pytest.mark.parametrize("linearize", [False, True])
def test_colour(run, dtype, stored, linearize):
    top = 1 if stored.is_floating_point else torch.iinfo(stored).max
    rgb = (torch.linspace(0, top, 2 * 259 * 3).reshape(2, 259, 3)).to(stored)
    depth = torch.rand(2, 259, dtype=dtype) + 1
    points = run(backproject, depth, CAMERA, rgb, linearize=linearize)
    expected = rgb.numpy().astype(np.float64) / top
    if linearize:
        expected = np.where(
            expected <= 0.04045, expected / 12.92, ((expected + 0.055) / 1.055) ** 2.4
        )
    np.testing.assert_allclose(points[..., 3:], expected, rtol=8 * torch.finfo(dtype).eps)
    assert_identical(points[..., :3], run(backproject, depth, CAMERA))


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 2, 2)])
def test_empty_frames(run, shape):
    assert run(backproject, torch.ones(shape), CAMERA).shape == (*shape, 3)


def test_resizing_keeps_pixel_centres():
    resized = scale_intrinsics([[10, 0, 4], [0, 10, 3], [0, 0, 1]], 0.5, 2)
    assert_close(
        resized, torch.tensor([[5, 0, 1.75], [0, 20, 6.5], [0, 0, 1]], dtype=torch.float64)
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"intrinsics": CAMERA.T}, ValueError, "transposed"),
        ({"intrinsics": CAMERA * torch.tensor([0, 1, 1])}, ValueError, "fx, fy > 0"),
        ({"intrinsics": torch.eye(4)}, ValueError, "3x3"),
        ({"intrinsics": CAMERA.expand(2, 3, 3)}, ValueError, "one per frame"),
        ({"depth": torch.ones(4, 5, dtype=torch.uint8)}, TypeError, "uint16"),
        ({"rgb": torch.ones(3, 4, 5)}, ValueError, r"\(4, 5, 3\)"),
        ({"rgb": torch.ones(4, 5, 3, dtype=torch.int64)}, TypeError, "uint8"),
        ({"depth_scale": 0}, ValueError, "positive"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        backproject(**{"depth": torch.ones(4, 5), "intrinsics": CAMERA} | arguments)
