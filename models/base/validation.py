"""Frozen dataclasses that check their fields, for the values that checkpoints store."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from pointops import InputError


def within(low: float, high: float, default: Any) -> Any:
    """A field for a number of its default's type, or a tuple of as many numbers as that has."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Validated:
    """Each field is a flag, or is made by `within`."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, limits = getattr(self, entry.name), entry.metadata.get("range")
            if not _is_like(value, entry.default, limits):
                wanted = f"from {limits[0]:g} to {limits[1]:g}" if limits else "true or false"
                raise InputError(
                    f"{entry.name} must be {wanted}, as in {entry.default}; got {value!r:.40}"
                )

    @classmethod
    def from_json(cls, values: object) -> Self:
        """Every field must be there, so that no default of a later version can stand in."""
        names = {entry.name for entry in fields(cls)}
        if not isinstance(values, dict):
            raise InputError(f"expected the settings {', '.join(sorted(names))}")
        if odd := names ^ values.keys():
            raise InputError(f"the setting {min(odd)!r:.40} is missing or unknown")
        return cls(**{k: tuple(x) if isinstance(x, list) else x for k, x in values.items()})


def _is_like(value: Any, default: Any, limits: tuple[float, float] | None) -> bool:
    if limits is None:
        return isinstance(value, bool)
    if isinstance(default, tuple):
        fits = isinstance(value, tuple) and len(value) == len(default)
        return fits and all(_is_like(item, default[0], limits) for item in value)
    is_number = isinstance(value, int | type(default)) and not isinstance(value, bool)
    return is_number and limits[0] <= value <= limits[1]
