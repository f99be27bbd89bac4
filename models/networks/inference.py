"""A point network on a cloud of any size, with the result of a single call."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.cells import offsets_of
from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.planes import has_position
from pointops.models.networks.checkpoint import PointModel
from pointops.models.networks.choice import fastest_precision
from pointops.models.networks.local.network import PoIntNetLocal
from pointops.models.networks.point_net.network import PoIntNet, direct_shading
from pointops.models.networks.prediction import Prediction
from pointops.nn import PointNet

Rows = Callable[[slice], tuple[Tensor, Tensor]]  # a chunk's points and normals, on the device
_Part = tuple[Tensor, Tensor]  # a sub-net's input, and its mask


def predict(
    network: PointModel, stream: Stream, rows: Rows, allocate: Callable[[], Prediction]
) -> Prediction:
    """What `allocate` returns may lie under `rows`: albedo over the colour, shading over xyz."""
    dtype = next(network.parameters()).dtype

    def cast(chunk: slice) -> tuple[Tensor, Tensor]:
        points, normals = rows(chunk)
        return points.to(dtype), normals.to(dtype)

    with fastest_precision(torch.empty(0, device=stream.device)):
        if isinstance(network, PoIntNetLocal):
            return _with_context(network, stream, cast, allocate())
        if stream.is_whole:
            return network(*cast(slice(None)))
        return _with_pools(network, stream, cast, allocate())


def _with_context(
    network: PoIntNetLocal, stream: Stream, rows: Rows, result: Prediction
) -> Prediction:
    context = network.survey_parts(map(rows, stream.chunks("Surveying", Chunk.MEDIUM)), stream)
    for chunk in stream.chunks("Shading", Chunk.SMALL):
        points, normals = rows(chunk)
        found = network.read(context, points, normals, offsets_of(points))
        for layer, values in zip(result, found, strict=True):
            layer[chunk] = values
    return result


def _with_pools(network: PoIntNet, stream: Stream, rows: Rows, result: Prediction) -> Prediction:
    def points(chunk: slice) -> _Part:
        found = rows(chunk)[0]
        return found, has_position(found)

    def lit_normals(chunk: slice) -> _Part:
        found, normals = rows(chunk)
        return torch.cat([result.light[chunk].to(normals), normals], 1), has_position(found)

    def run(
        name: str, net: PointNet, part: Callable[[slice], _Part]
    ) -> Iterator[tuple[slice, Tensor]]:
        passes = (f"{name}, pass {number} of 3" for number in (1, 2, 3))
        finish = net.streamed(lambda: map(part, stream.chunks(next(passes))), stream.gather)
        return ((chunk, finish(*part(chunk))) for chunk in stream.chunks(next(passes)))

    for chunk, light in run("Light", network.light, points):
        result.light[chunk] = F.normalize(light)
    for chunk, albedo in run("Albedo", network.albedo, points):
        result.albedo[chunk] = albedo
    if network.shader is None:
        for chunk in stream.chunks("Shading"):
            both, mask = lit_normals(chunk)
            result.shading[chunk] = direct_shading(both[:, :3], both[:, 3:], mask)
    else:
        for chunk, shading in run("Shading", network.shader, lit_normals):
            result.shading[chunk] = shading
    return result
