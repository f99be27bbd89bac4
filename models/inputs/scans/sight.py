"""Whether a cloud is one view from a given place, and the camera that would have taken it.

Positions are a sample's (N, 3) rows about that place.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops

WIDEST_VIEW = 2.0  # the tangent of the angle from the axis that a camera can cover
_NARROWEST_VIEW = 0.01  # the RMS angle, in radians; less is a place far from a map's origin
_STRAYS = 0.01  # the share of points that may lie outside a view
_OFF_AXIS = 0.8  # the least cosine between a sensor's axis and the middle of what it sees
_NEIGHBORS = 9
_APART = 2.5  # times as far as a point's neighbourhood reaches
_OVERLAPPING = 0.1  # a view's outlines come to less, and a closed object to about half
_FACING = 0.8


def is_one_view(xyz: Tensor, normals: Tensor | None, is_stated: bool) -> bool:
    """Nothing hides anything else. If nobody stated the place, it must also look like a sensor's.

    A sensor either looks along an axis, or spreads its points evenly over the directions.
    """
    xyz = xyz.double()
    rays = F.normalize(xyz, eps=1e-300)
    if normals is not None and normals.any():
        facing = (rays * normals).sum(1)
        if (facing < 0).sum() < _FACING * (facing != 0).sum():
            return False
    middle = rays.mean(0)
    looks_along_axis = bool(
        middle.abs().amax() > _OFF_AXIS * middle.norm()
        and (rays - middle).square().sum(1).mean() > _NARROWEST_VIEW**2
        and fits_in_view(rays @ look_along(middle, None).T)
    )
    if len(xyz) <= _NEIGHBORS:
        return is_stated or looks_along_axis
    by_angle, by_place = (pointops.knn(rows, _NEIGHBORS) for rows in (rays, xyz))
    reach, angle = by_place.distances[:, -1], by_angle.distances[:, -1]
    in_line = (xyz[by_angle.indices[:, 1]] - xyz).norm(dim=1)
    if (in_line > _APART * reach).double().mean() > _OVERLAPPING:
        return False
    return is_stated or looks_along_axis or bool(_unevenness(angle) < 1.02 * _unevenness(reach))


def _unevenness(distances: Tensor) -> Tensor:
    logs = distances[distances > 0].log()
    return (logs - logs.nanmedian()).abs().mean()


def fits_in_view(xyz: Tensor) -> bool:
    """Of positions in a camera's frame."""
    return bool((xyz[:, 2] > nearest_in_view(xyz.T)).float().mean() > 1 - _STRAYS)


def nearest_in_view(planes: Tensor) -> Tensor:
    return planes[:2].abs().amax(0) / WIDEST_VIEW


def look_along(direction: Tensor, up: Tensor | None) -> Tensor:
    """Rows of right, down and forward. Without `up`, a cloud ahead on z is in a camera's frame.

    One ahead on -z is in OpenGL's, and any other has z up.
    """
    x, y, z = direction.tolist()
    is_along_z = abs(z) > max(abs(x), abs(y), 0.5)
    if up is None and is_along_z:
        return direction.new_tensor([1, 1, 1] if z > 0 else [1, -1, -1]).diag()
    up = direction.new_tensor([0, 0, 1]) if up is None else up.to(direction)
    return axes_of(direction - (direction @ up) * up / 2, up)


def axes_of(forward: Tensor, up: Tensor) -> Tensor:
    """Rows of right, down and forward."""
    aside = torch.eye(3).to(up)[up.abs().argmin()]
    forward = F.normalize(forward + 1e-6 * aside, dim=0)
    right = F.normalize(torch.linalg.cross(forward, up), dim=0)
    return torch.stack([right, torch.linalg.cross(forward, right), forward])
