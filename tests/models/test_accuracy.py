"""Each shipped model against the truth of a few seeded renders.

The ceilings are about a tenth above the scores of the shipped weights. Better weights lower them.
"""

import numpy as np
import pytest

pytest.importorskip("open3d")
pytest.importorskip("skimage")
from pointops.models import decompose
from pointops.models.data.catalog import find_sources
from pointops.models.evaluation import metrics
from pointops.models.networks.registry import SHIPPED

# MSE and LMSE x100 of albedo and of shading. The image itself scores 2.9, 13, 6.3 and 12.
CEILINGS = {
    "point-net-local": (0.31, 1.17, 0.78, 0.70),
    "point-net": (1.0, 4.0, 2.65, 2.8),
    "tlpnet": (0.80, 4.15, 1.9, 2.7),
}
LIGHT_DEGREES = {"point-net-local": 13.8, "point-net": 19.8}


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
