"""What the rest of the package may ask of a network."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from pointops import InputError
from pointops.models.base.buffers import Buffers
from pointops.models.base.chunks import Chunk, Progress, Stream
from pointops.models.base.devices import fastest_precision
from pointops.models.base.validation import Validated
from pointops.models.inputs.frame import NEEDS_DEPTH, DepthFrame
from pointops.models.inputs.preparation import Preparation
from pointops.nn import Freezable

# A network's shading has about this mean, which suits a tanh, and albedo x shading is this multiple
# of the prepared colour.
SHADING_LEVEL = 0.45


class Prediction(NamedTuple):
    albedo: Tensor
    shading: Tensor
    light: Tensor


class FrameLayers(NamedTuple):
    """The fields of a frame's `Decomposition`."""

    albedo: Tensor
    shading: Tensor
    normals: Tensor
    light: Tensor
    valid: Tensor
    points: Tensor


# The tensor is an `albedo_scale`, as for `finish`.
FrameKernels = Callable[[DepthFrame, Buffers, Tensor | None, Progress], FrameLayers]
Rows = Callable[[slice], tuple[Tensor, Tensor]]  # a chunk's points and normals
Reader = Callable[[slice, Tensor, Tensor], Prediction]  # from a chunk and those two


class Network(Freezable):
    """Its constructor takes the fields of its configuration. Checkpoints store both settings."""

    name: ClassVar[str]
    needs_depth: ClassVar[bool] = False
    configuration_type: ClassVar[type[Validated]]  # decides its tensors and what it computes
    preparation_type: ClassVar[type[Validated]]  # decides how its inputs are made
    preparation: Any

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.configuration: Any = self.configuration_type(**options)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def never_waits(self, has_mask: bool) -> bool:
        """Whether a photo or frame on a GPU needs no value on the host, as a graph requires."""
        return False

    def split_image(self, color: Tensor, mask: Tensor, shading: Tensor) -> None:
        """Turns exposed (H, W, 3) `color`, black outside `mask`, into albedo; fills `shading`."""
        raise InputError(NEEDS_DEPTH)

    def for_points(self) -> "PointNetwork":
        """Itself, if it can take the points that `prepare` makes."""
        raise InputError(f"{self.name} only splits images; for points or relighting, use another")


class PointNetwork(Network):
    """Called on (N, 6) points of x, y, z, r, g, b and their normals, it returns a `Prediction`.

    Batches are as for the ops. A point whose xyz is not finite gets zeros.
    """

    needs_depth = True
    preparation_type = Preparation
    preparation: Preparation
    reading_chunk: ClassVar[Chunk]

    def for_points(self) -> "PointNetwork":
        if self.preparation is None:
            raise InputError(
                "weights in the authors' layout expect inputs that pointops does not make (normals "
                "as 0-255 picture values, rescaled inverse depth as z); call the module on such "
                "inputs, or use a pointops checkpoint"
            )
        return self

    def precision(self, data: Tensor) -> AbstractContextManager:
        """In which it runs on the device of `data`."""
        return fastest_precision(data)

    def frame_kernels(self) -> FrameKernels | None:
        """What takes a frame all the way, with its preparation, if the network has that."""
        return None

    def split_frame(self, points: Tensor, normals: Tensor, stream: Stream) -> Prediction:
        """For (H, W, ...) inputs. Unless a network has a use for their grid, they are a cloud."""
        rows, facing = points.flatten(0, 1), normals.flatten(0, 1)
        result = Prediction(*(torch.empty_like(facing) for _ in Prediction._fields))
        self.split_rows(stream, lambda chunk: (rows[chunk], facing[chunk]), result)
        return Prediction(*(layer.view_as(normals) for layer in result))

    def split_rows(
        self, stream: Stream, rows: Rows, result: Prediction, is_scan: bool = False
    ) -> Prediction:
        """The result of a single call, for a cloud of any size. `rows` may come out of `result`'s
        albedo and shading, as those are written only after the survey, and a chunk after its read.
        """

        def in_own_type(chunk: slice) -> tuple[Tensor, Tensor]:
            points, normals = rows(chunk)
            return points.to(self.dtype), normals.to(self.dtype)

        with self.precision(torch.empty(0, device=stream.device)):
            survey = self.survey_scan if is_scan else self.survey_stream
            reader = survey(stream, in_own_type, scratch=result.light)
            chunks = stream.chunks("Shading", self.reading_chunk)
            return read_in_chunks(reader, in_own_type, chunks, result)

    def survey_stream(self, stream: Stream, rows: Rows, scratch: Tensor) -> Reader:
        """Learns what it needs of one cloud of any size, and returns what reads any chunk's result.

        `rows` is not called afterwards. It may keep (N, 3) values in `scratch`, where a chunk's are
        not needed once that chunk has been read.
        """
        raise NotImplementedError

    def survey_scan(self, stream: Stream, rows: Rows, scratch: Tensor) -> Reader:
        """The same, for an upright scan that is no camera's view."""
        return self.survey_stream(stream, rows, scratch)

    def scan_cell_size(self) -> float | None:
        """What a scan's local detail is scaled to, or None to fit all of it into a frame's size."""
        return None

    def shade_with(self, light: Tensor, normals: Tensor, mask: Tensor | None = None) -> Tensor:
        """The shading that the learned shader expects under a given light."""
        raise NotImplementedError


def read_in_chunks(
    reader: Reader, rows: Rows, chunks: Iterable[slice], result: Prediction
) -> Prediction:
    """Each chunk is read whole before it is written, so `result` may lie where `rows` come from."""
    for chunk in chunks:
        for layer, values in zip(result, reader(chunk, *rows(chunk)), strict=True):
            layer[chunk] = values
    return result


def check_inputs(points: Tensor, normals: Tensor) -> None:
    if points.shape[-1:] != (6,) or normals.shape != (*points.shape[:-1], 3):
        raise InputError(
            "points must have 6 columns (x, y, z, r, g, b) and normals 3, for the same rows; "
            f"got {tuple(points.shape)} and {tuple(normals.shape)}"
        )
