"""The settings that every task has. With its own, they decide a run's result."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from pointops import InputError
from pointops.models.data.catalog import DATA_SETS

RECIPES = {path.stem: path for path in (Path(__file__).parent / "recipes").glob("*.toml")}


class Recipe(
    pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
):
    model: str
    init: str | None = None  # a shipped model or a checkpoint to fine-tune

    # The data
    dataset: Literal[DATA_SETS] = "renders"  # type: ignore[valid-type]
    data: Path | None = None
    frame_list: Path | None = None  # Sintel's image split
    color_space: Literal["srgb", "linear"] | None = None  # of 16-bit pictures in a folder
    scenes: PositiveInt = 4000
    assets: Path | None = None  # of the renders
    augment: bool = False
    roll: NonNegativeFloat = 0.15  # radians, with `augment`
    repaint: float = pydantic.Field(0, ge=0, le=1)  # the share of samples given another albedo
    batch_size: int = pydantic.Field(8, ge=2)  # samples a step, in each process

    # The optimisation
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: PositiveFloat = 3e-4
    schedule: Literal["constant", "linear"] = "constant"
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    seed: NonNegativeInt = 0

    # The weights of the losses
    shading: NonNegativeFloat = 1
    albedo: NonNegativeFloat = 1
    gradient: NonNegativeFloat = 1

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

    @pydantic.model_validator(mode="after")
    def _has_steps(self) -> Self:
        if not any(count for key, count in self if key.endswith("steps")):
            raise InputError("every stage has 0 steps")
        return self

    def weighted(self, **losses: Tensor) -> dict[str, Tensor]:
        return {name: getattr(self, name) * loss for name, loss in losses.items()}


MAY_CHANGE_ON_RESUME = {"checkpoint_every", "device", "workers", "cache", "data"}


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


def with_overrides(values: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """KEY= clears a setting."""
    if malformed := [override for override in overrides if "=" not in override]:
        raise InputError(f"an override must be KEY=VALUE, got {malformed[0]!r}")
    pairs = (override.split("=", 1) for override in overrides)
    return values | {key: value or None for key, value in pairs}
