import pytest
import torch

from pointops import backproject, estimate_normals, rgbd_to_cloud
from pointops.io import read_depth, read_intrinsics
from tests.examples import CAMERA, assert_identical, depth_frame


def assert_same_as_two_steps(run, depth, camera, rgb=None, k=16, **options):
    points, normals = run(rgbd_to_cloud, depth, camera, rgb, k=k, **options)
    assert_identical(points, run(backproject, depth, camera, rgb, **options))
    expected = run(estimate_normals, points.flatten(-3, -2), k)
    assert_identical(normals, expected.reshape(normals.shape))


@pytest.mark.parametrize("k", [3, 16, 24])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 2), (29, 41)])
def test_noisy_frames(run, shape, k):
    rgb = torch.randint(256, (*shape, 3), dtype=torch.uint8)
    assert_same_as_two_steps(
        run, depth_frame(*shape), CAMERA, rgb, k, depth_scale=1000, linearize=True
    )


@pytest.mark.parametrize("kind", ["flat", "smooth", "volume", "sparse", "empty"])
def test_batch_with_different_cameras(run, dtype, kind):
    depth = torch.full((3, 20, 37), 2, dtype=dtype)
    if kind == "smooth":
        depth += torch.linspace(0, 4, 37).sin() * torch.linspace(0.1, 0.5, 20)[:, None]
    elif kind == "volume":
        depth *= torch.rand_like(depth)
    elif kind != "flat":
        depth *= torch.rand_like(depth) < (0.1 if kind == "sparse" else 0)
    wide_and_skewed = torch.tensor([[9.0, 4, 30], [0, 25, -5], [0, 0, 1]])
    long = torch.tensor([[900.0, 0, 18], [0, 900, 10], [0, 0, 1]])
    assert_same_as_two_steps(run, depth, torch.stack([CAMERA, wide_and_skewed, long]))


@pytest.mark.parametrize("k", [4, 16, 32])
def test_outliers_and_islands_find_their_far_neighbours(kernels, dtype, k):
    """The frames make a tree of three levels, and the last has fewer than k points."""
    depth = torch.full((3, 40, 70), 2, dtype=dtype)  # ties everywhere
    depth[1] = 0
    depth[:2][torch.rand(2, 40, 70) < 0.02] = 9
    depth[2] = 0
    depth[2, ::30, ::40] = 1 + torch.rand(2, 2, dtype=dtype)
    depth[2, 0, 0] = 0
    points, normals = kernels(rgbd_to_cloud, depth, CAMERA, k=k)
    assert_identical(normals.flatten(1, 2), estimate_normals(points.flatten(1, 2), k))


@pytest.mark.parametrize("number", range(4))
def test_sensor_frames(kernels, data, number):
    folder = data / f"rgbd/lingbot/{number}"
    depth = torch.tensor(read_depth(folder / "raw_depth.png"))
    depth = kernels.size(depth, depth[140:170, 300:360])
    assert_same_as_two_steps(
        kernels, depth, read_intrinsics(folder / "intrinsics.txt"), depth_scale=1000
    )


@pytest.mark.parametrize("k", [1, 9, 16, 40])
def test_random_cameras_and_slopes(kernels, k):
    for _ in range(kernels.size(12, 2)):
        fx, fy, skew, cx, cy = (torch.rand(5) * torch.tensor([200, 200, 9, 90, 50]) + 5).tolist()
        v, u = torch.meshgrid(torch.arange(21), torch.arange(50), indexing="ij")
        inverse = (
            1
            + 0.03 * torch.randn(()) * u
            + 0.03 * torch.randn(()) * v
            + 0.002 * torch.randn(21, 50)
        )
        camera = torch.tensor([[fx, skew, cx], [0, fy, cy], [0, 0, 1]])
        assert_same_as_two_steps(kernels, 1 / inverse, camera, k=k)
