"""From a traced view to any number of labelled photos. Unlike tracing, this needs no Open3D."""

from pointops.models.data.darkroom.developing import Shot, develop, repaint
from pointops.models.data.darkroom.fusing import fuse
from pointops.models.data.darkroom.looks import Look, random_look
from pointops.models.data.darkroom.relighting import vary_lights
from pointops.models.data.darkroom.views import View

__all__ = ["Look", "Shot", "View", "develop", "fuse", "random_look", "repaint", "vary_lights"]
