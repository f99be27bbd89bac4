from typing import Any

from torch import Tensor

from pointops.arguments import Batch, Offsets, as_count, as_points, as_values
from pointops.backend import launch
from pointops.ops.knn import knn_op
from pointops.ops.registry import Op
from pointops.reference import estimate_normals as reference


def estimate_normals(
    points: Tensor, k: int = 16, *, offsets: Offsets = None, viewpoint: Any = None
) -> Tensor:
    """The unit normal of the plane through each point's k nearest neighbours, itself included.

    Normals face `viewpoint`: (3,), one row per cloud, or by default the origin. They are zero for
    absent points and where the neighbours define no plane.
    """
    batch = as_points(points, offsets)
    if viewpoint is not None:
        viewpoint = as_values(viewpoint, batch.rows.dtype, points.device).detach()
        if viewpoint.shape not in ((3,), (batch.clouds, 3)):
            raise ValueError(
                f"viewpoint must be (3,) or ({batch.clouds}, 3), got {tuple(viewpoint.shape)}"
            )
        viewpoint = viewpoint.reshape(-1, 3)
    return _op(*batch, as_count(k), viewpoint).reshape(*points.shape[:-1], 3)


def normals_slope(
    normals: Tensor, points: Tensor, offsets: Tensor | None, k: int, *_: Any
) -> Tensor:
    """Zeros whose derivative with respect to `points` is that of the normals."""
    _, indices = knn_op.fused(points.detach(), offsets, None, None, k)
    return reference.first_order_change(normals, reference.covariances(points, indices))


def _allocate(points: Tensor, *_: object) -> Tensor:
    return points.new_empty((*points.shape[:2], 3))


def _run(points: Tensor, offsets: Tensor | None, k: int, viewpoints: Tensor | None) -> Tensor:
    Batch(points, offsets).check_offsets()
    normals = _allocate(points)
    launch("estimate_normals", points, offsets, k, viewpoints, normals)
    return normals


_op = Op(
    "estimate_normals(Tensor points, Tensor? offsets, int k, Tensor? viewpoints) -> Tensor",
    _run,
    _allocate,
    reference.estimate_normals,
)
_op.differentiate_as(normals_slope)
