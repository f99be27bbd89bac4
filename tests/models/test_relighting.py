import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pointops.models import decompose, relight
from pointops.models.pipeline.relighting import grey_sphere
from tests.examples import sample_frame


@pytest.fixture(scope="module")
def result():
    return decompose(*sample_frame(16))


@pytest.mark.parametrize(
    ("model", "contrast"), [("point-net", 1.2), ("point-net-local", 2), ("surface-net", 2)]
)
def test_the_sphere_is_bright_toward_the_light(model, contrast):
    ball = grey_sphere([1, -1, -0.5], 32, model).mean(-1)
    assert ball[:16, 16:].mean() > contrast * ball[16:, :16].mean() and ball[0, 0] == 0


def test_colour_strength_and_a_far_position(result):
    plain = relight(result, direction=[1, -2, -1])
    assert 0.3 < plain.mean() / (result.albedo * result.shading).mean() < 2
    tinted = relight(result, direction=[2, -4, -2], color=[1, 0.5, 0], strength=2)
    assert_close(tinted, plain * torch.tensor([2, 1, 0]))
    assert_close(relight(result, position=[1e10, -2e10, -1e10]), plain, atol=1e-4, rtol=1e-3)


def test_beats_direct_shading_against_renders_under_the_new_light():
    errors = pytest.importorskip("bench.relighting").relighting_errors
    scenes = [errors("default", seed) for seed in range(10)]
    learned, direct, unchanged = np.mean([list(scene.values()) for scene in scenes], 0)
    assert learned < min(direct, unchanged)


@pytest.mark.parametrize(
    ("light", "message"),
    [
        ({"direction": [0, 0, 0]}, "not be zero"),
        ({"direction": [1, 0, 0], "position": [1, 0, 0]}, "not both"),
        ({"position": [1, np.nan, 0]}, "three finite"),
        ({"color": [1, -1, 0]}, "not be negative"),
        ({"strength": np.inf}, "strength"),
    ],
)
def test_bad_lights(result, light, message):
    with pytest.raises(ValueError, match=message):
        relight(result, **light)
