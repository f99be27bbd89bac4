"""What the training loop needs to know of a model. Batches are the task's own business."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pointops import InputError
from pointops.models.data.catalog import find_sources
from pointops.models.data.example import Example, Source, Split, spread_over
from pointops.models.networks.base import Network
from pointops.models.networks.checkpoint import load
from pointops.models.training.cache import Cache
from pointops.models.training.recipe import Recipe

_CACHE_VERSION = 4  # raise when prepare, a data set's reader or a sampling changes its result


class Stage(NamedTuple):
    """The modules in `trained` learn; the rest of the model is frozen, statistics included."""

    name: str
    steps: int
    trained: Sequence[nn.Module]
    losses: Callable[[Any], dict[str, Tensor]]  # of a batch, already weighted


class Task:
    recipe_type: ClassVar[type[Recipe]]
    _train: Cache
    _validation: Cache

    def __init__(self, recipe: Any, model: Any) -> None:
        self.recipe, self.model = recipe, model

    @classmethod
    def initial_model(cls, recipe: Recipe) -> Network:
        torch.manual_seed(recipe.seed)
        if recipe.init is None:
            with torch.no_grad():
                return cls.new_model(recipe)
        model = load(recipe.model if recipe.init == "default" else recipe.init)
        if model.name != recipe.model:
            raise InputError(
                f"{recipe.init} is a {model.name}, but the recipe trains a {recipe.model}"
            )
        cls.adapt(model, recipe)
        return model

    @staticmethod
    def new_model(recipe: Any) -> Network:
        raise NotImplementedError

    @staticmethod
    def adapt(model: Any, recipe: Any) -> None:
        """Makes the model of `init` fit the recipe, or raises."""

    def cache_for(self, split: Split) -> Cache:
        """From `_open_cache`."""
        raise NotImplementedError

    def stages(self) -> Sequence[Stage]:
        raise NotImplementedError

    def batch(self, stage: int, number: int) -> Any:
        """The same for the same arguments. Its `names` say which samples it holds."""
        raise NotImplementedError

    def validation_batch(self, index: int) -> Any:
        raise NotImplementedError

    def picture(self) -> np.ndarray:
        """An (H, W, 3) 8-bit panel of the model's results."""
        raise NotImplementedError

    def rate_factor(self, parameter_name: str) -> float:
        return 1

    def prepare_data(self, share: int, shares: int) -> None:
        """Caches this process's share of the frames."""
        self._train, self._validation = self.cache_for("train"), self.cache_for("validation")
        self._train.fill(share, shares)
        self._validation.fill(share, shares)

    def validation_batches(self) -> list[Any]:
        return [self.validation_batch(index) for index in range(len(self._validation))]

    def _open_cache(
        self, split: Split, make: Callable[[Example], dict[str, Tensor]], *settings: object
    ) -> Cache:
        """`settings` are all that `make` depends on."""
        return self._cache_of(sources_of(self.recipe, split), of_example(make), *settings)

    def _cache_of(
        self, sources: list[Source], make: Callable[[Source], dict[str, Tensor]], *settings: object
    ) -> Cache:
        key = repr((_CACHE_VERSION, self.recipe.color_space, *settings))
        return Cache(self.recipe.cache, sources, make, key)

    def _draw(self, stage: int, number: int) -> tuple[list[int], np.random.Generator]:
        """A batch's examples, and its random numbers. Each time round, the order is new."""
        seed, size, count = (self.recipe.seed, stage), self.recipe.batch_size, len(self._train)
        places = [divmod(number * size + i, count) for i in range(size)]
        indices = [int(_shuffled(count, seed, epoch)[place]) for epoch, place in places]
        return indices, np.random.default_rng([*seed, 0, number])


def of_example(
    make: Callable[[Example], dict[str, Tensor]],
) -> Callable[[Source], dict[str, Tensor]]:
    return partial(_read_and_make, make)


def _read_and_make(make: Callable[[Example], Any], source: Source) -> Any:
    return make(source.read())


def sources_of(recipe: Recipe, split: Split) -> list[Source]:
    found = find_sources(
        recipe.dataset,
        split,
        recipe.data,
        frame_list=recipe.frame_list,
        color_space=recipe.color_space,
        assets=recipe.assets,
        scenes=recipe.scenes if split == "train" else recipe.validation_frames,
    )
    return found if split == "train" else spread_over(found, recipe.validation_frames)


@lru_cache(2)
def _shuffled(count: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
    return np.random.default_rng([*seed, 1, epoch]).permutation(count)
