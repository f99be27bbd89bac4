"""What the point networks take and return."""

from typing import NamedTuple

from torch import Tensor

from pointops import InputError

# A network's shading has about this mean, which suits a tanh, and albedo x shading is this multiple
# of the prepared colour.
SHADING_LEVEL = 0.45


class Prediction(NamedTuple):
    albedo: Tensor
    shading: Tensor
    light: Tensor


def check_inputs(points: Tensor, normals: Tensor) -> None:
    if points.shape[-1:] != (6,) or normals.shape != (*points.shape[:-1], 3):
        raise InputError(
            "points must have 6 columns (x, y, z, r, g, b) and normals 3, for the same rows; "
            f"got {tuple(points.shape)} and {tuple(normals.shape)}"
        )
