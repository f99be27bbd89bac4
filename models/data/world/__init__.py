"""Scenes that look like the world, traced once and then developed into any number of photos.

docs/rendering.md describes them. Needs the `train` extra.
"""

from pointops.models.data.world.developing import Shot, develop, repaint
from pointops.models.data.world.fusing import fuse
from pointops.models.data.world.looks import Look, random_look
from pointops.models.data.world.relighting import vary_lights
from pointops.models.data.world.scenes import sources
from pointops.models.data.world.tracing import KINDS, trace
from pointops.models.data.world.views import View

__all__ = [
    "KINDS",
    "Look",
    "Shot",
    "View",
    "develop",
    "fuse",
    "random_look",
    "repaint",
    "sources",
    "trace",
    "vary_lights",
]
