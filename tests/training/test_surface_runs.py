"""Training on traced scenes, and surface-net's training on any frames."""

import numpy as np
import pytest
import torch

pytest.importorskip("accelerate")
pytest.importorskip("tensorboard")
pytest.importorskip("pyoidn")
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pointops.models import SurfaceNet, load, save
from pointops.models.data.world import scenes, trace
from pointops.models.training import losses, train_run
from pointops.models.training.loop import Loop
from pointops.models.training.recipe import read_recipe_file
from pointops.models.training.tasks import make_recipe, task_type
from pointops.models.training.tasks.surface_net import Form
from tests.examples import assert_identical


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def world(cache, monkeypatch):
    """Small scenes, which all of these tests share."""
    monkeypatch.setattr(scenes, "trace", lambda seed, **more: trace(seed, 48, 64, **more))
    tiny = "scenes=4 objects=2 validation_frames=1 batch_size=4 precision=float32 device=cpu"
    return [*tiny.split(), f"cache={cache}"]


@pytest.fixture
def small_network(tmp_path):
    save(SurfaceNet(side=24, cell_size=0.1, widths=(16, 16, 32, 32)), tmp_path / "small")
    return f"init={tmp_path / 'small'}"


def task_for(recipe, settings):
    recipe = make_recipe(read_recipe_file(recipe), settings)
    task = task_type(recipe.model)(recipe, task_type(recipe.model).initial_model(recipe))
    task.prepare_data(0, 1)
    return task


@pytest.mark.parametrize("form", Form)
def test_a_pair_has_one_albedo_under_two_lights(world, small_network, form):
    task = task_for("surface", [*world, small_network])
    batch = task._pairs(task._train, [0, 1, 2, 3], form, 1, np.random.default_rng(0))

    def change(values):
        first, second = values.chunk(2)
        counts = batch.weight.chunk(2)[0][..., 3:, 5:] * batch.weight.chunk(2)[1][..., :-3, :-5]
        steps = (first[..., 3:, 5:] - second[..., :-3, :-5]).abs()
        return steps[(counts == 1).expand_as(steps)].median()

    assert change(batch.albedo) < 0.01 < 0.03 < change(batch.inputs[:, 3:6])
    assert all(loss.isfinite() and loss > 0 for loss in task._losses(batch).values())


def test_mirrored_photos_keep_their_normals_and_light_true(world, small_network):
    task = task_for("surface", [*world, small_network, "object_share=1", "repaint=0"])
    batches = [task.batch(0, number) for number in range(6)]
    for batch in batches:
        (x, _, _), color, normals = (part.unbind(1) for part in batch.inputs.split(3, 1))
        assert not batch.is_paired and (x[..., -8:].mean() >= x[..., :8].mean())
        assert (x * normals[0]).mean() > 0  # objects bulge
        shading = sum(color) / (batch.albedo.sum(1) + 1e-3)
        cosine, inside = (torch.stack(normals, 1) * batch.light).sum(1), batch.mask[:, 0] > 0
        assert np.corrcoef(shading[inside], cosine[inside])[0, 1] > 0.3


def test_it_learns_from_frames_and_clouds_and_resumes_exactly(
    world, small_network, tmp_path, monkeypatch
):
    settings = [*world, small_network, "steps=40", "checkpoint_every=30", "cloud_share=0.3"]
    settings += ["learning_rate=4e-3"]
    train_run(tmp_path / "whole", "surface", settings)
    events = EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload()
    first, *_, last = (event.value for event in events.Scalars("joint/albedo"))
    assert last < 0.8 * first
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_validate", lambda *_: 1 / 0)
        train_run(tmp_path / "broken", "surface", settings)
    train_run(tmp_path / "broken", None, [], resume=True)
    runs = (load(tmp_path / name / "last.safetensors").state_dict() for name in ("whole", "broken"))
    assert_identical(*runs)


def test_a_users_frames_fine_tune_the_shipped_weights(frames, tmp_path):
    settings = f"dataset=folder data={frames} cache={tmp_path} steps=2 batch_size=3 device=cpu"
    train_run(tmp_path / "run", "mit-surface", [*settings.split(), "init=default"])
    before, after = (
        load(x).cells.light.weight for x in ("default", tmp_path / "run/last.safetensors")
    )
    assert 0 < (after - before).abs().max() < 0.01


def test_default_means_the_shipped_weights_of_the_recipes_model():
    recipe = make_recipe(read_recipe_file("mit-local"), ["init=default"])
    assert task_type(recipe.model).initial_model(recipe).name == "point-net-local"


@pytest.mark.parametrize("object_share", [0, 1])
def test_tlpnet_gets_labels_whose_product_is_the_photo(world, object_share):
    task = task_for("tlpnet", [*world, "image_size=32", f"object_share={object_share}"])
    batch = task.batch(0, 0)
    is_lit = batch.image > 0.2
    product = (batch.albedo * batch.shading / batch.image)[is_lit]
    assert product.median() == pytest.approx(0.45, abs=0.02) and product.std() < 0.05
    assert all(loss.isfinite() for loss in task._joint_losses(batch).values())


@pytest.mark.parametrize("kept", [1, 0.6, 0])
def test_the_contrast_loss_is_the_squared_share_that_is_lost(kept):
    label, mask = torch.rand(2, 3, 40, 50), torch.ones(2, 1, 40, 50)
    errors = (kept - 1) * (label + 0.015).log() + 0.3
    assert losses.lost_contrast(errors, label, mask) == pytest.approx((1 - kept) ** 2, abs=2e-3)
