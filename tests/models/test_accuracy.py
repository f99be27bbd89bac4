"""Each shipped model against the truth of a few seeded renders.

The ceilings are about a tenth above the scores of the shipped weights. Better weights lower them.
"""

import numpy as np
import pytest

pytest.importorskip("open3d")
pytest.importorskip("skimage")
from pointops.models import decompose
from pointops.models.base.color import linear_array
from pointops.models.data.catalog import find_sources
from pointops.models.data.darkroom import develop
from pointops.models.data.example import seeds_of
from pointops.models.evaluation import metrics
from pointops.models.evaluation.real_measures import albedo_error
from pointops.models.networks.registry import SHIPPED

# MSE and LMSE x100 of albedo and of shading. The image itself scores 2.9, 13, 6.3 and 12.
CEILINGS = {
    "surface-net": (0.53, 2.85, 1.3, 1.83),
    "point-net-local": (0.31, 1.17, 0.78, 0.70),
    "point-net": (1.0, 4.0, 2.65, 2.8),
    "tlpnet": (0.90, 4.7, 2.3, 3.35),
}
TRACED_CEILINGS = {"surface-net": 0.36, "tlpnet": 0.71}  # albedo's MSE over the image's
LIGHT_DEGREES = {"surface-net": 17.6, "point-net-local": 13.8, "point-net": 19.8}


@pytest.fixture(scope="module")
def examples():
    return [source.read() for source in find_sources("renders", "test", None, scenes=10)]


@pytest.mark.parametrize("model", sorted(SHIPPED.keys() - {"default"}))
def test_scores_stay_under_their_ceilings(examples, model):
    scores, angles = [], []
    for truth in examples:
        frame = truth.image, truth.depth, truth.intrinsics
        found = decompose(*frame, color_space="linear", mask=truth.mask, model=model)
        pairs = (truth.albedo, found.albedo.numpy()), (truth.shading, found.shading.numpy())
        measures = metrics.mse, metrics.grosse_lmse
        scores.append([100 * measure(*pair, truth.mask) for measure in measures for pair in pairs])
        if found.light is not None:
            angles.append(metrics.mean_angle(truth.light, found.light.numpy(), truth.mask))
    np.testing.assert_array_less(np.mean(scores, 0), CEILINGS[model])
    assert np.mean(angles) < LIGHT_DEGREES[model] if model in LIGHT_DEGREES else not angles


@pytest.fixture(scope="module")
def traced():
    world = pytest.importorskip("pointops.models.data.world")
    seeds = zip(seeds_of("test", 5), ("room", "room", "table", "yard", "surface"), strict=True)
    return [
        develop(world.trace(seed, 96, 128, kind=kind)[0], np.random.default_rng(seed))
        for seed, kind in seeds
    ]


@pytest.mark.parametrize("model", TRACED_CEILINGS)
def test_scores_on_traced_scenes_stay_under_their_ceilings(traced, model):
    errors = []
    for photo in traced:
        found = decompose(photo.image, photo.depth, photo.intrinsics, model=model).albedo.numpy()
        image = linear_array(photo.image, is_srgb=True)
        errors.append(albedo_error(found, image, photo.albedo, photo.mask))
    assert np.exp(np.log(errors).mean()) < TRACED_CEILINGS[model]
