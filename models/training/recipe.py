"""Everything that decides a run's result. The defaults are those of the model's paper."""

import tomllib
from pathlib import Path
from typing import Any, Literal

import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from pointops import InputError
from pointops.models.networks.tlpnet import MOST_LEVELS, MULTIPLE

RECIPES = {path.stem: path for path in (Path(__file__).parent / "recipes").glob("*.toml")}


class Recipe(
    pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
):
    # The model
    model: Literal["point-net", "point-net-local", "tlpnet"] = "point-net"
    init: str | None = None  # a shipped model or a checkpoint to fine-tune
    shader: bool = True
    levels: int = pydantic.Field(MOST_LEVELS, ge=1, le=MOST_LEVELS)  # of TLPNet's LPSNet
    pyramid: bool = True  # whether LPSNet sees the image's Laplacian pyramid

    # The data
    dataset: Literal["renders", "mit", "sintel", "shapenet", "folder"] = "renders"
    data: Path | None = None
    frame_list: Path | None = None  # Sintel's image split
    color_space: Literal["srgb", "linear"] | None = None  # of 16-bit pictures in a folder
    scenes: PositiveInt = 4000
    assets: Path | None = None  # of the renders
    sampling: Literal["voxel", "grid", "random", "whole"] = "voxel"
    voxel_size: PositiveFloat = 0.03
    grid_size: PositiveInt = 64
    points: PositiveInt = 1024
    image_size: int = pydantic.Field(256, ge=2 * MULTIPLE, multiple_of=MULTIPLE)
    working_side: int | None = pydantic.Field(None, ge=MULTIPLE)  # at which `decompose` runs it
    augment: bool = False
    roll: NonNegativeFloat = 0.15  # radians, with `augment`
    repaint: float = pydantic.Field(0, ge=0, le=1)  # the share of samples given another albedo
    batch_size: int = pydantic.Field(8, ge=2)  # samples a step, in each process

    # The optimisation
    steps: PositiveInt = 5000  # of "point-net-local", which has one stage
    shading_steps: NonNegativeInt = 5000
    albedo_steps: NonNegativeInt = 5000
    joint_steps: NonNegativeInt = 5000  # of "tlpnet"
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: PositiveFloat = 3e-4
    transform_rate: NonNegativeFloat = 1  # a factor for the layers that output the input transform
    schedule: Literal["constant", "linear"] = "constant"
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    seed: NonNegativeInt = 0

    # The weights of the losses
    light: NonNegativeFloat = 1  # 0 trains without light labels
    shading: NonNegativeFloat = 1
    albedo: NonNegativeFloat = 1
    reconstruction: NonNegativeFloat = 1
    gradient: NonNegativeFloat = 1
    color_ratio: NonNegativeFloat = 1

    # Bookkeeping
    validate_every: PositiveInt = 500
    validation_frames: PositiveInt = 32
    checkpoint_every: PositiveInt = 250
    device: Literal["auto", "cpu"] = "auto"
    workers: NonNegativeInt = 0
    cache: Path = Path("~/.cache/pointops")

    @pydantic.field_validator("data", "frame_list", "assets", "cache")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @property
    def side(self) -> int:
        return self.working_side or self.image_size

    def weighted(self, **losses: Tensor) -> dict[str, Tensor]:
        return {name: getattr(self, name) * loss for name, loss in losses.items()}


MAY_CHANGE_ON_RESUME = {"checkpoint_every", "device", "workers", "cache", "data"}
_TLPNET_DEFAULTS = {"learning_rate": 1e-4, "reconstruction": 0.25, "gradient": 0}
_OF_CLOUDS = ["sampling", "voxel_size", "grid_size", "points", "transform_rate", "light"]
_OF_TLPNET = ["levels", "pyramid", "image_size", "working_side", "joint_steps"]
_UNUSED_BY = {
    "point-net": ["steps", *_OF_TLPNET],
    "point-net-local": [
        *["shading_steps", "albedo_steps", "shader", "reconstruction", "color_ratio"],
        *_OF_TLPNET,
    ],
    "tlpnet": ["steps", "shader", "color_ratio", *_OF_CLOUDS],
}


def read_recipe_file(name_or_path: str) -> dict[str, Any]:
    path = RECIPES.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise InputError(
            f"{path}: no such file, and not a shipped recipe ({', '.join(sorted(RECIPES))})"
        )
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def make_recipe(values: dict[str, Any], overrides: list[str]) -> Recipe:
    if malformed := [override for override in overrides if "=" not in override]:
        raise InputError(f"an override must be KEY=VALUE, got {malformed[0]!r}")
    changes = {
        key: value or None for key, _, value in (override.partition("=") for override in overrides)
    }
    values = values | changes
    try:
        recipe = Recipe.model_validate(
            _TLPNET_DEFAULTS | values if values.get("model") == "tlpnet" else values
        )
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"recipe: {first['loc'][0]}: {problem}") from None
    for key in _UNUSED_BY[recipe.model]:
        if getattr(recipe, key) != Recipe.model_fields[key].default:
            raise InputError(f"recipe: {key}: {recipe.model} has no such setting")
    stages = {"shading_steps", "albedo_steps", "joint_steps", "steps"} - {*_UNUSED_BY[recipe.model]}
    if not any(getattr(recipe, key) for key in stages):
        raise InputError("recipe: every stage has 0 steps")
    return recipe
