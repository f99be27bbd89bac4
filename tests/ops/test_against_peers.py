"""The ops against Open3D and PyKeOps."""

import numpy as np
import pytest
import torch

import pointops
from tests.examples import CAMERA, cloud, depth_frame

open3d = pytest.importorskip("open3d")


def open3d_cloud(points):
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.numpy()))


def test_backproject(kernels):
    depth, rgb = depth_frame(30, 40), torch.randint(256, (30, 40, 3), dtype=torch.uint8)
    images = (open3d.geometry.Image(image.numpy()) for image in (rgb, depth))
    rgbd = open3d.geometry.RGBDImage.create_from_color_and_depth(*images, 1000, 100, False)
    camera = open3d.camera.PinholeCameraIntrinsic(40, 30, CAMERA.numpy())
    expected = open3d.geometry.PointCloud.create_from_rgbd_image(rgbd, camera)
    points = kernels(pointops.backproject, depth, CAMERA, rgb, depth_scale=1000)
    np.testing.assert_allclose(
        points[points[..., 0].isfinite()], np.hstack([expected.points, expected.colors]), rtol=1e-6
    )


def test_normals(kernels):
    points = cloud("sphere", kernels.size(5000, 500), torch.float64)
    expected = open3d_cloud(points)
    expected.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(16))
    expected.orient_normals_towards_camera_location()
    np.testing.assert_allclose(
        kernels(pointops.estimate_normals, points), expected.normals, atol=1e-8
    )


def test_voxel_downsample(kernels):
    points = torch.rand(3000, 3, dtype=torch.float64) + 0.125
    points[0] = 0.125  # Open3D's grid starts half a cell below the lowest corner
    expected = np.array(open3d_cloud(points).voxel_down_sample(0.25).points)
    means = kernels(pointops.voxel_downsample, points, 0.25).points.numpy()
    np.testing.assert_allclose(means[means[:, 0].argsort()], expected[expected[:, 0].argsort()])


def test_knn(kernels):
    lazy = pytest.importorskip("pykeops.torch").LazyTensor
    points, queries = cloud("volume", 2000, torch.float64), cloud("volume", 300, torch.float64)
    squared, indices = (
        lazy(queries[:, None]).sqdist(lazy(points[None])).Kmin_argKmin(16, dim=1, backend="CPU")
    )
    torch.testing.assert_close(
        tuple(kernels(pointops.knn, points, 16, queries)), (squared.sqrt(), indices)
    )
