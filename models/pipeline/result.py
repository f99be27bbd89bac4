"""What the decompositions return."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from pointops import InputError


class Decomposition(NamedTuple):
    """(H, W, 3) layers of a frame, or (N, 3) ones of a cloud. They are zero outside the mask.

    Colours are linear, and albedo x shading is on the input's scale. Positions and directions are
    in the input's coordinates, which for a frame are the camera's: x right, y down, z forward.
    An image alone has no normals, light or points, and `valid` is its mask.
    """

    albedo: Tensor
    shading: Tensor
    normals: Tensor | None  # unit
    light: Tensor | None  # unit, toward the light
    valid: Tensor  # (H, W) or (N,): where the position was measured
    points: Tensor | None  # in the input's unit; a frame's are smoothed, with the holes filled
    view: Tensor  # (3, 3): the rows are the camera's axes

    def cpu(self) -> "Decomposition":
        return self.map(Tensor.cpu)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Decomposition":
        layers: list[Any] = [layer if layer is None else change(layer) for layer in self]
        return Decomposition(*layers)

    def geometry(self) -> tuple[Tensor, Tensor, Tensor]:
        """The normals, light and points, or an error if there are none."""
        if self.normals is None or self.light is None or self.points is None:
            raise InputError("this result is of an image alone; decompose it with depth instead")
        return self.normals, self.light, self.points
