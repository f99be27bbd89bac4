"""What the tasks share that learn from windows of photos: traced scenes, and extra objects."""

from functools import partial

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from pointops.models.data.example import Split
from pointops.models.inputs.preparation import Preparation
from pointops.models.training import frames, scenes
from pointops.models.training.cache import Cache
from pointops.models.training.recipe import Recipe
from pointops.models.training.samples import Sample
from pointops.models.training.tasks.base import Task, of_example, sources_of


class PhotoRecipe(Recipe, frozen=True):
    objects: NonNegativeInt = 0  # quick renders of lone matte objects, besides traced scenes
    object_share: float = Field(0.25, ge=0, le=1)  # of the batches, if there are such objects
    contrast: NonNegativeFloat = 0  # the weight of the loss against a washed-out albedo


class PhotoTask(Task):
    recipe: PhotoRecipe
    _objects: Cache | None = None

    def geometry_settings(self) -> Preparation:
        """With which the cached positions and normals are prepared."""
        raise NotImplementedError

    def prepare_data(self, share: int, shares: int) -> None:
        super().prepare_data(share, shares)
        if self.recipe.objects and scenes.is_traced(self._train[0]):
            from pointops.models.data.renders import lone_objects  # needs Open3D

            preparation = self.geometry_settings()
            make = of_example(partial(frames.stored_frame, preparation))
            sources = lone_objects(self.recipe.assets, self.recipe.objects)
            self._objects = self._cache_of(sources, make, "frames", preparation)
            self._objects.fill(share, shares)

    def _open_scenes(self, split: Split) -> Cache | None:
        """Traced scenes, if the data set has them. They give new photos at every step."""
        sources, preparation = sources_of(self.recipe, split), self.geometry_settings()
        if sources[0].trace is None:
            return None
        return self._cache_of(sources, partial(scenes.stored_scene, preparation), preparation)

    def _draw_with_objects(
        self, stage: int, number: int
    ) -> tuple[Cache, list[int], np.random.Generator]:
        indices, rng = self._draw(stage, number)
        if self._objects is None or rng.random() >= self.recipe.object_share:
            return self._train, indices, rng
        return self._objects, rng.integers(len(self._objects), size=len(indices)).tolist(), rng

    def _photo_of(
        self,
        entry: dict[str, Tensor],
        size: tuple[int, int],
        repaints: float,
        rng: np.random.Generator,
    ) -> Sample:
        """Of a traced scene or a stored frame."""
        if scenes.is_traced(entry):
            return scenes.photos_of(entry, size, 1, repaints, self.model.preparation, rng)[0]
        return frames.photo_of(entry, size, repaints, self.model.preparation, rng)
