import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.clouds import for_each_row
from pointops.reference.knn import knn, neighbor_offsets

_MATRICES_AT_ONCE = 8192  # cuSOLVER refuses a batch of more than about 32,000


def estimate_normals(
    points: Tensor, offsets: Tensor | None, k: int, viewpoints: Tensor | None
) -> Tensor:
    indices = knn(points.detach(), offsets, None, None, min(k, max(points.shape[1], 1)))[1]
    covariance = covariances(points, indices)
    xyz = points.detach()[..., :3].double()
    values, vectors = _eigenpairs(covariance)
    normals = vectors[..., 0]

    # No plane: the two smallest eigenvalues agree to within the rounding of the sums or, for a long
    # neighbourhood, of the coordinates.
    epsilon = torch.finfo(points.dtype).eps
    low, middle, high = values.unbind(-1)
    blur = (vectors[..., 1] * xyz).abs().sum(-1) * epsilon / 2
    noise = 32 * epsilon * values.sum(-1) + blur.square().where(high - middle > middle - low, 0)
    planar = middle - low > noise

    toward = -xyz if viewpoints is None else for_each_row(viewpoints, Batch(points, offsets)) - xyz
    facing = (normals * toward).sum(-1, keepdim=True)
    largest = normals.gather(-1, normals.abs().argmax(-1, keepdim=True))
    normals = normals.where(facing.where(facing != 0, largest) > 0, -normals)
    normals = normals.where(planar[..., None], 0).to(points.dtype)
    return (
        normals + first_order_change(normals, covariance) if covariance.requires_grad else normals
    )


def covariances(points: Tensor, indices: Tensor) -> Tensor:
    """(B, N, 3, 3), in float64."""
    points = points.double()
    offsets = neighbor_offsets(points, points, indices)
    count = (indices >= 0).sum(-1).clamp(min=1)[..., None, None]
    mean = offsets.sum(-2, keepdim=True) / count
    return offsets.mT @ offsets / count - mean.mT @ mean


def first_order_change(normals: Tensor, covariance: Tensor) -> Tensor:
    """Zeros that vary with the covariance as its eigenvector n does: dn = -(C - lambda I)^+ dC n.

    Unlike the derivative of `eigh`, this stays finite when the other two eigenvalues are equal.
    """
    values, vectors = _eigenpairs(covariance)
    gaps = values[..., None, 1:] - values[..., None, :1]
    inverse = (vectors[..., 1:] / gaps).where(gaps > 0, 0) @ vectors[..., 1:].mT
    change = -inverse @ (covariance - covariance.detach()) @ normals.double()[..., None]
    return change[..., 0].to(normals.dtype)


def _eigenpairs(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """`torch.linalg.eigh` of any number of matrices, as constants."""
    parts = covariance.detach().flatten(0, -3).split(_MATRICES_AT_ONCE)
    values, vectors = map(torch.cat, zip(*map(torch.linalg.eigh, parts), strict=True))
    return values.reshape(covariance.shape[:-1]), vectors.reshape(covariance.shape)
