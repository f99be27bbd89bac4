import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch.testing import assert_close

from pointops import estimate_normals
from tests.examples import assert_identical, cloud, offsets_of


def grid(dtype=torch.float32):
    return torch.cartesian_prod(*[torch.arange(12, dtype=dtype) / 8] * 2).unbind(1)


@pytest.mark.parametrize("kind", ["volume", "sphere", "clusters"])
@pytest.mark.parametrize("k", [5, 16, 35])
def test_matches_float64_eigenvectors(run, dtype, kind, k):
    points = cloud(kind, run.size(3000, 300), dtype)
    exact = points.double().numpy()
    distances, indices = KDTree(exact).query(exact, k + 1)
    centered = exact[indices[:, :k]] - exact[indices[:, :k]].mean(1, keepdims=True)
    values, vectors = np.linalg.eigh(centered.transpose(0, 2, 1) @ centered)
    gap = (values[:, 1] - values[:, 0]) / values[:, 2]
    clear = (distances[:, k] > 1.0001 * distances[:, k - 1]) & (gap > 1e-2)
    normals = run(estimate_normals, points, k).double().numpy()[clear]
    assert clear.mean() > 0.8
    error = np.linalg.norm(np.cross(normals, vectors[clear, :, 0]), axis=1)
    assert (error * gap[clear]).max() < 30 * torch.finfo(dtype).eps
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-6)
    assert ((normals * exact[clear]).sum(1) <= 0).all()


@pytest.mark.parametrize("scale", [1e-4, 1e4, 2.0**-40, 2.0**40])
def test_scale_does_not_matter(run, scale):
    points = cloud("sphere", 300)
    assert_close(
        run(estimate_normals, points * scale), run(estimate_normals, points), atol=2e-5, rtol=0
    )


@pytest.mark.parametrize(("dtype", "shift"), [(torch.float32, 1e5), (torch.float64, 5e6)])
def test_plane_far_from_the_origin(run, dtype, shift):
    x, y = grid(dtype)
    normals = run(estimate_normals, torch.stack([x, y, x / 2], 1) + shift)
    expected = torch.tensor([1, 0, -2], dtype=dtype) / 5**0.5
    assert_close(normals, expected.expand_as(normals), atol=20 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("axis", range(3))
def test_grid_in_a_coordinate_plane_gives_the_axis(run, dtype, axis):
    a, b = grid(dtype)
    normals = run(estimate_normals, torch.stack([0 * a, a, b], 1).roll(axis, 1))
    assert_close(normals, torch.eye(3, dtype=dtype)[axis].expand_as(normals), atol=2e-7, rtol=0)


def test_normals_face_the_viewpoint(run):
    x, y = grid()
    plane = torch.stack([x, y, 0 * x + 2], 1)
    toward_origin = torch.tensor([0.0, 0, -1]).expand_as(plane)
    assert_close(run(estimate_normals, plane), toward_origin)
    assert_close(run(estimate_normals, plane, viewpoint=(0, 0, 5)), -toward_origin)
    views = torch.tensor([[0, 0, 5], [9, 9, 1]])
    expected = torch.stack([-toward_origin, toward_origin])
    assert_close(run(estimate_normals, plane.expand(2, -1, 3), viewpoint=views), expected)
    packed = run(estimate_normals, plane.repeat(2, 1), offsets=[0, 144, 288], viewpoint=views)
    assert_close(packed, expected.flatten(0, 1))


def test_thin_strip_keeps_its_normal(run):
    along = torch.arange(16.0)
    rotation = torch.linalg.qr(torch.randn(3, 3))[0]
    strip = torch.stack([along, 0.2 * (along % 2), 0 * along], 1) @ rotation.T
    assert torch.linalg.cross(run(estimate_normals, strip), rotation[None, :, 2]).abs().max() < 2e-3


def test_absent_points_change_nothing_else(run, dtype):
    points = cloud("sphere", 350, dtype)
    points[::7, 1] = torch.nan
    present = points[:, 1].isfinite()
    normals = run(estimate_normals, points)
    assert_identical(normals[present], run(estimate_normals, points[present]))
    assert (normals[~present] == 0).all()


def test_no_plane_gives_zero(run, dtype):
    steps = torch.arange(40, dtype=dtype)[:, None]
    lines = [
        steps * F.normalize(torch.randn(1, 3, dtype=dtype)) / 100 + start for start in (0, 3, 1000)
    ]
    cube = torch.cartesian_prod(*[torch.tensor([1, 2], dtype=dtype)] * 3)
    for points in (
        torch.full((20, 3), 0.3, dtype=dtype),
        *lines,
        cube,
        cube[:2],
        cube[:1],
        cube[:0],
    ):
        assert_identical(run(estimate_normals, points), torch.zeros_like(points))


def test_packed_clouds_are_independent(run):
    sizes = [3, 0, 150, 40]
    points = cloud("holes", sum(sizes))
    expected = torch.cat([run(estimate_normals, part, 8) for part in points.split(sizes)])
    assert_close(run(estimate_normals, points, 8, offsets=offsets_of(sizes)), expected)


def test_wrong_viewpoint_shape():
    with pytest.raises(ValueError, match="viewpoint"):
        estimate_normals(torch.rand(2, 9, 3), viewpoint=torch.zeros(3, 3))


def test_a_large_clouds_gradient_stays_within_cusolvers_batch_limit(monkeypatch):
    eigh, batches = torch.linalg.eigh, []

    def counted(matrices):
        batches.append(matrices.shape[:-2].numel())
        return eigh(matrices)

    def gradient(points):
        normals = estimate_normals(points.requires_grad_(), 6)
        return torch.autograd.grad(normals.sum(), points)[0]

    monkeypatch.setattr(torch.linalg, "eigh", counted)
    points = torch.randn(7, 5000, 3)
    assert_close(gradient(points)[-1], gradient(points[-1].detach()))
    assert sum(batches) == 8 * 5000 and max(batches) <= 16_384
