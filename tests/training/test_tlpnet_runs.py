import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

pytest.importorskip("accelerate")
pytest.importorskip("tensorboard")
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pointops.models import load
from pointops.models.data import folder
from pointops.models.data.example import DataOptions
from pointops.models.evaluation.report import evaluate
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.networks.tlpnet.network import ImagePreparation
from pointops.models.training import images, losses, train_run
from pointops.models.training.loop import Loop
from pointops.models.training.tasks import make_recipe
from tests.examples import assert_identical


@pytest.fixture
def settings(frames, tmp_path):
    for depth in frames.glob("*/depth.png"):
        depth.unlink()
    tiny = "dataset=folder image_size=32 batch_size=3 precision=float32 device=cpu"
    steps = "albedo_steps=0 shading_steps=0 joint_steps=0"
    return [*tiny.split(), *steps.split(), f"data={frames}", f"cache={tmp_path / 'cache'}"]


def weights(run):
    return load(run / "last.safetensors").state_dict()


def test_three_phases_learn_without_depth_and_resume_exactly(
    settings, frames, tmp_path, monkeypatch
):
    settings += ["albedo_steps=20", "shading_steps=2", "joint_steps=3", "checkpoint_every=18"]
    settings += ["augment=false", "repaint=0"]
    train_run(tmp_path / "whole", "tlpnet", settings)
    events = EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload()
    first, *_, last = (event.value for event in events.Scalars("albedo/albedo"))
    assert last < 0.6 * first
    assert {"shading validation/shading", "joint validation/reconstruction"} <= {
        *events.Tags()["scalars"]
    }
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_validate", lambda *_: 1 / 0)
        train_run(tmp_path / "broken", "tlpnet", settings)
    train_run(tmp_path / "broken", None, [], resume=True)
    assert_identical(weights(tmp_path / "broken"), weights(tmp_path / "whole"))

    model, sources = (
        str(tmp_path / "whole/last.safetensors"),
        folder.sources(DataOptions(frames), "train"),
    )
    report = evaluate("folder", sources, model, "cpu", tmp_path / "scores", stress=True)
    assert [name for name in report["methods"] if "noise" in name] == []
    assert len(report["methods"][model]["frames"]) == len(sources)


@pytest.mark.parametrize(
    ("phase", "trained"),
    [("albedo", {"reflectance"}), ("shading", {"shading"}), ("joint", {"reflectance", "shading"})],
)
def test_each_phase_trains_its_own_part(settings, tmp_path, phase, trained):
    train_run(tmp_path / "run", "tlpnet", [*settings, "init=tlpnet", f"{phase}_steps=1"])
    before, after = load("tlpnet").state_dict(), weights(tmp_path / "run")
    assert {key.split(".")[0] for key in after if not after[key].equal(before[key])} == trained


def test_the_ablations_are_recipe_options(settings, tmp_path):
    settings += ["joint_steps=1", "levels=1", "pyramid=false", "precision=bfloat16"]
    train_run(tmp_path / "run", "tlpnet", settings)
    shading = load(tmp_path / "run/last.safetensors").shading
    assert len(shading.levels) == 1 and not shading.pyramid
    with pytest.raises(ValueError, match="needs levels=5 pyramid=true"):
        train_run(tmp_path / "other", "tlpnet", [*settings, "init=tlpnet"])


def test_the_defaults_and_the_loss_are_the_papers():
    recipe = make_recipe({}, ["model=tlpnet"])
    assert (recipe.learning_rate, recipe.reconstruction, recipe.gradient) == (1e-4, 0.25, 0)
    assert recipe.albedo_steps == recipe.shading_steps == recipe.joint_steps
    found, truth = torch.rand(2, 1, 3, 9, 9)
    mask = torch.rand(1, 1, 9, 9) < 0.6
    a, b = (x.masked_select(mask) for x in (found, truth))
    expected = F.mse_loss(a, b) + (1 - F.cosine_similarity(a, b, 0)) / 2
    assert_close(losses.mse_cosine(found, truth, mask.float()), expected)


@pytest.mark.parametrize("seed", range(4))
def test_augmented_crops_keep_their_labels_true(frames, seed):
    example = folder.sources(DataOptions(frames), "train")[seed].read()
    example.mask[:4, :5], example.image[:4, :5] = False, 50
    layers = images.labelled_image(ImagePreparation(), example)["layers"]
    rng = np.random.default_rng(seed)
    crop = images.relevelled(images.random_view(layers, 32, 0.15, rng), 0.5, 1, rng)
    color, albedo, shading, mask = crop.split(3, -1)
    assert mask.mean() > 0.5 and not crop[mask[..., 0] == 0].any()
    assert (albedo * shading / SHADING_LEVEL - color).norm() < 0.05 * color.norm()
