"""Scenes that look like the world, traced with each light apart. Needs the `train` extra."""

from pointops.models.data.world.scenes import sources
from pointops.models.data.world.tracing import KINDS, trace

__all__ = ["KINDS", "sources", "trace"]
