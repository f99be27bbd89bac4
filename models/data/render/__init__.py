"""Random scenes with known albedo, shading and light. Needs the `train` extra (Open3D)."""

from pointops.models.data.render.tracing import Render, render

__all__ = ["Render", "render"]
