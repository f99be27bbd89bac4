"""A recipe's frames: their sources, their caches, and the order in which batches use them."""

import functools
from collections.abc import Callable

import numpy as np
from torch import Tensor

from pointops.models.data import catalog
from pointops.models.data.example import Example, Source, Split
from pointops.models.training.cache import Cache
from pointops.models.training.recipe import Recipe

_CACHE_VERSION = 3  # raise when prepare, a data set's reader or a sampling changes its result


def find_sources(recipe: Recipe, split: Split) -> list[Source]:
    if recipe.dataset == "renders":
        from pointops.models.data import renders  # Open3D takes seconds to import

        count = recipe.scenes if split == "train" else recipe.validation_frames
        return renders.sources(count, split, recipe.assets)
    found = catalog.sources_on_disk(
        recipe.dataset, recipe.data, split, recipe.frame_list, recipe.color_space
    )
    return found if split == "train" else found[:: -(-len(found) // recipe.validation_frames)]


def open_cache(
    recipe: Recipe, split: Split, make: Callable[[Example], dict[str, Tensor]], *settings: object
) -> Cache:
    """`settings` are all that `make` depends on."""
    key = repr((_CACHE_VERSION, recipe.color_space, *settings))
    return Cache(recipe.cache, find_sources(recipe, split), make, key)


def draw(
    count: int, recipe: Recipe, stage: int, number: int
) -> tuple[list[int], np.random.Generator]:
    """A batch's examples, and its random numbers. Each time round, the order is new."""
    seed, size = (recipe.seed, stage), recipe.batch_size
    places = [divmod(number * size + i, count) for i in range(size)]
    indices = [int(_shuffled(count, seed, epoch)[place]) for epoch, place in places]
    return indices, np.random.default_rng([*seed, 0, number])


@functools.lru_cache(2)
def _shuffled(count: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
    return np.random.default_rng([*seed, 1, epoch]).permutation(count)
