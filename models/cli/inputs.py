"""The input of `decompose`, `relight` and `view`: its options, reading it, and decomposing it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from typer import Option

from pointops import InputError, io, models
from pointops.models.cli import options
from pointops.models.cli.extras import needs_extra
from pointops.models.display import pictures
from pointops.models.monocular import DEFAULT_MODEL, estimate_depth, load_estimator
from pointops.models.networks.base import Network
from pointops.models.networks.choice import choose_network, model_for

Data = io.FrameData | io.ScanFile
_HUGE_FILE = 1 << 28  # bytes; its results take about four times as many


@dataclass(frozen=True)
class Settings:
    depth: Annotated[
        Path | None, Option(help="Depth that is aligned with the image, in any unit.")
    ] = None
    intrinsics: Annotated[str | None, Option(help="A camera file, or fx,fy,cx,cy.")] = None
    color_space: Annotated[
        options.ColorSpace | None, Option(help="Needed for 16-bit and most float colours.")
    ] = None
    depth_kind: Annotated[
        Literal["depth", "disparity", "inverse", "relative"] | None,
        Option(help="What --depth holds. relative is inverse depth of unknown scale and shift."),
    ] = None
    aligned_to: Annotated[
        Literal["stored", "upright"] | None,
        Option(help="Which pixels of a photo with an EXIF rotation the depth goes with."),
    ] = None
    estimate_depth: Annotated[
        bool, Option("--estimate-depth", help="Get depth from the image, with --depth-model.")
    ] = False
    depth_model: Annotated[
        str, Option(help="A Depth Anything or DPT model: a hub name or a folder.")
    ] = DEFAULT_MODEL
    depth_range: Annotated[
        float, Option(help="Far over near, for relative and estimated depth.")
    ] = io.DEPTH_RANGE
    viewpoint: options.ViewpointOption = None
    up: options.UpOption = None
    columns: options.ColumnsOption = None
    model: options.ModelOption = "default"
    device: options.DeviceOption = None


def is_cloud(source: Path) -> bool:
    return source.suffix.lower() in io.CLOUD_SUFFIXES


def is_huge(source: Path) -> bool:
    """Such a cloud's results stay on the disk, as does a .bin or binary PLY file itself."""
    return is_cloud(source) and source.stat().st_size >= _HUGE_FILE


def for_source(settings: Settings, source: Path) -> Settings:
    """With the model that "default" means for this input."""
    return replace(settings, model=model_for(settings.model, _has_geometry(source, settings)))


def require_geometry(source: Path, settings: Settings) -> None:
    if not _has_geometry(source, settings):
        raise InputError(f"{source}: give either --depth or --estimate-depth")


def _has_geometry(source: Path, settings: Settings) -> bool:
    return is_cloud(source) or bool(settings.depth) or settings.estimate_depth


def load_networks(settings: Settings, for_points: bool = False) -> Network:
    """A fault here is not any one input's."""
    network = choose_network(settings.model, settings.device)
    if for_points or network.needs_depth:
        network.for_points()
    elif settings.depth or settings.estimate_depth:
        raise InputError(f"{settings.model} uses no depth; leave out --depth and --estimate-depth")
    if settings.estimate_depth:
        with needs_extra("depth"):
            load_estimator(settings.depth_model, network.device)
    return network


def read_scan(
    source: Path, viewpoint: str | None, columns: int | None, color_space: str | None = None
) -> io.ScanFile:
    given = options.parse_triple(viewpoint, "--viewpoint")
    scan = io.read_scan(source, columns, color_space=color_space, mapped=is_huge(source))
    return scan if given is None else replace(scan, viewpoint=np.array(given))


def read(source: Path, settings: Settings) -> Data:
    if is_cloud(source):
        if settings.depth or settings.intrinsics or settings.estimate_depth:
            raise InputError(f"{source} is a cloud, which takes neither depth nor intrinsics")
        return read_scan(source, settings.viewpoint, settings.columns, settings.color_space)
    if settings.up:
        raise InputError(f"{source}: --up goes with a cloud or a mesh")
    if settings.depth and settings.estimate_depth:
        raise InputError(f"{source}: give --depth or --estimate-depth, not both")
    if settings.intrinsics and not _has_geometry(source, settings):
        raise InputError(f"{source}: --intrinsics goes with --depth or --estimate-depth")
    if settings.depth_kind and not settings.depth:
        raise InputError(f"{source}: --depth-kind goes with --depth")
    return io.read_frame(
        source,
        settings.depth,
        settings.intrinsics,
        color_space=settings.color_space,
        depth_kind=settings.depth_kind,
        depth_range=settings.depth_range,
        aligned_to=settings.aligned_to,
    )


def decompose(
    data: Data,
    settings: Settings,
    network: Network,
    stream: models.FrameStream | None = None,
    **more: Any,
) -> tuple[models.Decomposition, dict[str, str]]:
    """With what was assumed of a scan. `more` goes to `decompose` or `decompose_cloud`."""
    assumed: dict[str, str] = {}
    if isinstance(data, io.ScanFile):
        more |= {"up": options.parse_up(settings.up), "explain": assumed.__setitem__}
        return models.decompose_cloud(data, model=network, **more), assumed
    if settings.estimate_depth:
        depth = estimate_depth(
            picture_of(data),
            settings.depth_model,
            depth_range=settings.depth_range,
            device=network.device,
        )
        data = data._replace(depth=depth)
    if stream:
        return stream(**data._asdict()).map(lambda x: x.to("cpu", copy=True)), assumed
    return models.decompose(**data._asdict(), model=network, **more), assumed


def size_of(data: Data) -> int:
    return len(data.xyz) if isinstance(data, io.ScanFile) else data.rgb[..., 0].size


def is_srgb(data: Data) -> bool:
    return data.color_space != "linear"


def picture_of(data: Data) -> np.ndarray:
    """The input's colours as 8-bit sRGB."""
    assert data.rgb is not None
    return pictures.of_image(data.rgb, is_srgb(data))
