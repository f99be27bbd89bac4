import itertools
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

pytest.importorskip("accelerate")
pytest.importorskip("tensorboard")
from accelerate.state import AcceleratorState
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pointops import InputError
from pointops.models import decompose, load
from pointops.models.training import losses, train_run
from pointops.models.training.loop import Loop
from pointops.models.training.recipe import RECIPES, read_recipe_file
from pointops.models.training.tasks import make_recipe
from tests.examples import assert_identical
from tests.models.test_checkpoint import as_format_1, rewritten


@pytest.fixture
def settings(frames, tmp_path):
    tiny = "dataset=folder points=100 batch_size=3 shading_steps=4 albedo_steps=4"
    return [
        *tiny.split(),
        "checkpoint_every=3",
        "device=cpu",
        f"data={frames}",
        f"cache={tmp_path / 'cache'}",
    ]


def weights(run):
    return load(run / "last.safetensors").state_dict()


def test_training_lowers_the_losses_and_writes_curves(settings, tmp_path):
    run = tmp_path / "run"
    train_run(run, None, [*settings, "shading_steps=30", "albedo_steps=30", "checkpoint_every=99"])
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    idle = [*settings, "shading_steps=10", "albedo_steps=10", "checkpoint_every=99"]
    train_run(tmp_path / "idle", None, [*idle, "learning_rate=1e-12"])
    untrained = EventAccumulator(str(tmp_path / "idle/tensorboard")).Reload()
    for tag in ("shading/shading", "shading/light", "albedo/albedo"):
        assert events.Scalars(tag)[-1].value < 0.55 * untrained.Scalars(tag)[-1].value
    assert [event.step for event in events.Images("validation")] == [30, 60]
    assert decompose(
        torch.zeros(4, 4, 3).byte(), torch.ones(4, 4), model=run / "best.safetensors"
    ).valid.all()


def test_the_local_network_learns_and_resumes_exactly(settings, tmp_path, monkeypatch):
    settings = [*(x for x in settings if "_steps" not in x), "steps=24", "checkpoint_every=20"]
    train_run(tmp_path / "whole", "local", settings)
    events = EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload()
    for tag in ("joint/shading", "joint/light", "joint/shader"):
        first, *_, last = (event.value for event in events.Scalars(tag))
        assert last < 0.8 * first
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_validate", lambda *_: 1 / 0)
        train_run(tmp_path / "broken", "local", settings)
    train_run(tmp_path / "broken", None, [], resume=True)
    assert_identical(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    AcceleratorState._reset_state(reset_partial_state=True)
    train_run(tmp_path / "half", "local", [*settings, "steps=2", "precision=bfloat16"])
    AcceleratorState._reset_state(reset_partial_state=True)
    with pytest.raises(ValueError, match="recipe trains a point-net-local"):
        train_run(tmp_path / "other", "local", [*settings, "init=point-net"])


def test_a_run_of_format_1_resumes_exactly_and_can_be_replaced(settings, tmp_path, monkeypatch):
    run, settings = tmp_path / "old", [*settings, "shading_steps=0"]
    train_run(tmp_path / "whole", None, settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_validate", lambda *_: 1 / 0)
        train_run(run, None, settings)
    (run / ".pointops-run.json").unlink()
    [curves] = (run / "tensorboard").iterdir()
    curves = curves.rename(curves.with_suffix(""))
    for path in run.glob("*.safetensors"):
        rewritten(path, as_format_1)
    of_others = {"levels": 5, "pyramid": True, "image_size": 256, "working_side": None}
    of_others |= {"steps": 5000, "joint_steps": 5000}
    recipe = json.loads((run / "recipe.json").read_text()) | of_others
    assert len(recipe) == 43
    (run / "recipe.json").write_text(json.dumps(recipe))
    with pytest.raises(ValueError, match="already holds a run"):
        train_run(run, None, settings)
    train_run(run, None, [], resume=True)
    assert_identical(weights(run), weights(tmp_path / "whole"))
    assert curves.exists()
    train_run(run, None, [*settings, "albedo_steps=1"], overwrite=True)
    assert not curves.exists()


def test_damaged_state_gets_one_line(settings, tmp_path):
    run = tmp_path / "run"
    train_run(run, None, [*settings, "shading_steps=0", "albedo_steps=2"])
    state = torch.load(run / "resume.pt") | {"done": 1}
    for damaged in ([1], {}, state | {"model": {}}, state | {"optimizers": [{}]}):
        torch.save(damaged, run / "resume.pt")
        with pytest.raises(InputError, match=r"resume.pt: damaged; start a new run with init="):
            train_run(run, None, [], resume=True)
    (run / "recipe.json").write_text("{")
    with pytest.raises(InputError, match=r"recipe.json: damaged"):
        train_run(run, None, [], resume=True)


def test_the_albedo_stage_leaves_the_rest_untouched(settings, tmp_path):
    train_run(tmp_path / "run", None, [*settings, "init=point-net", "shading_steps=0"])
    before = load("point-net").state_dict()
    changed = {
        name.split(".")[0]
        for name, tensor in weights(tmp_path / "run").items()
        if not tensor.equal(before[name])
    }
    assert changed == {"albedo"}


@pytest.mark.parametrize(
    "variant",
    [
        "sampling=voxel voxel_size=0.2 light=0",
        "sampling=grid grid_size=8 shader=false",
        "precision=bfloat16 workers=1",
    ],
)
def test_variants_train(settings, tmp_path, variant):
    train_run(
        tmp_path / "run", None, [*settings, "shading_steps=2", "albedo_steps=1", *variant.split()]
    )
    state = weights(tmp_path / "run")
    assert state["albedo.decoder.layers.0.norm.num_batches_tracked"] == 1
    assert any(name.startswith("shader") for name in state) == ("shader=false" not in variant)


KILLED_WHILE_SAVING = """
import os, signal, sys
from pointops.models.cli import main
sync, saves = os.fsync, []

def die_on_a_save(descriptor):
    saves.append(descriptor)
    if len(saves) == int(sys.argv[1]):
        os.ftruncate(descriptor, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
    sync(descriptor)

os.fsync = die_on_a_save
main(["train", *sys.argv[2:]])
"""


def test_a_run_killed_while_saving_resumes_to_the_same_weights(settings, tmp_path):
    train_run(tmp_path / "whole", None, settings)
    run = tmp_path / "broken"
    # Each write syncs its files and then the record twice. A new run writes its initial weights,
    # its recipe, last and resume at step 3, and best, last and resume at step 4. The first kill
    # tears step 4's last. Resuming writes the recipe, and the second kill tears step 6's resume.
    for save in (12, 10):
        command = [
            sys.executable,
            "-c",
            KILLED_WHILE_SAVING,
            str(save),
            "--out",
            run,
            "--resume",
            *settings,
        ]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        load(run / "last.safetensors")
    assert torch.load(run / "resume.pt")["done"] == 4
    train_run(run, None, [], resume=True)
    assert_identical(weights(run), weights(tmp_path / "whole"))
    assert_identical(
        *(load(path / "best.safetensors").state_dict() for path in (run, tmp_path / "whole"))
    )
    assert not list(run.glob(".*.partial"))


EACH_PROCESS_SAVES = """
import os, sys, torch
from pointops.models.cli import main
from pointops.models.training.loop import Loop
run = Loop.run

def run_and_save(loop):
    run(loop)
    torch.save(dict(loop.task.model.named_parameters()), f"{__file__}.{os.environ['RANK']}")

Loop.run = run_and_save
main(["train", *sys.argv[1:]])
"""


def test_two_processes_train_one_model(settings, tmp_path):
    script = tmp_path / "each.py"
    script.write_text(EACH_PROCESS_SAVES)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29617",
    ]
    short = [*settings, "shading_steps=2", "albedo_steps=2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*launch, script, "--out", tmp_path / "two", *short],
        env=environment,
        check=True,
        timeout=240,
    )
    assert_identical(torch.load(f"{script}.0"), torch.load(f"{script}.1"))
    train_run(tmp_path / "one", None, short)
    key = "light.encoder.layers.0.linear.weight"
    assert not weights(tmp_path / "two")[key].equal(weights(tmp_path / "one")[key])
    assert len(list((tmp_path / "two/tensorboard").iterdir())) == 1


def test_a_run_that_replaces_its_own_starting_point_can_still_resume(
    settings, tmp_path, monkeypatch
):
    run, short = tmp_path / "run", [*settings, "shading_steps=0", "albedo_steps=1"]
    train_run(run, None, short)
    with monkeypatch.context() as interrupted, pytest.raises(ZeroDivisionError):
        interrupted.setattr("pointops.models.training.cache.Cache.fill", lambda *_: 1 / 0)
        train_run(run, None, [*short, f"init={run}/last.safetensors"], overwrite=True)
    train_run(run, None, [], resume=True)
    assert weights(run)["albedo.decoder.layers.0.norm.num_batches_tracked"] == 2


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(
    settings, tmp_path, monkeypatch
):
    calls, light_loss = itertools.count(1), losses.light_loss
    monkeypatch.setattr(
        losses, "light_loss", lambda *x: light_loss(*x) * (torch.nan if next(calls) == 4 else 1)
    )
    with pytest.raises(
        FloatingPointError, match=r"step 4 is not finite \(samples: frame \d.*last.safetensors"
    ):
        train_run(tmp_path / "run", None, settings)
    assert weights(tmp_path / "run")["light.decoder.layers.0.norm.num_batches_tracked"] == 3


def test_a_run_is_never_replaced_unasked(settings, tmp_path):
    run, short = tmp_path / "run", [*settings, "shading_steps=1", "albedo_steps=0"]
    with pytest.raises(ValueError, match="no run to resume"):
        train_run(run, None, [], resume=True)
    train_run(run, None, short)
    (run / "notes.txt").write_text("mine")
    before = weights(run)
    with pytest.raises(ValueError, match="already holds a run"):
        train_run(run, None, short)
    with pytest.raises(ValueError, match="started with seed=0"):
        train_run(run, None, ["seed=1"], resume=True)
    with pytest.raises(ValueError, match="needs a data folder"):
        train_run(run, None, [*short, "data=nowhere"], overwrite=True)
    assert_identical(weights(run), before)
    train_run(run, None, [*short, "seed=1"], overwrite=True)
    assert not weights(run)["light.encoder.layers.0.linear.weight"].equal(
        before["light.encoder.layers.0.linear.weight"]
    )
    assert (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("damage", ["truncated", "wrong size", "missing"])
def test_a_bad_sample_is_named(settings, frames, tmp_path, damage):
    albedo = frames / "frame 2/albedo.png"
    if damage == "truncated":
        albedo.write_bytes(albedo.read_bytes()[:50])
    else:
        albedo.unlink()
    if damage == "wrong size":
        np.save(albedo.with_suffix(".npy"), np.ones((3, 3, 3)))
    with pytest.raises(ValueError, match=r"frame 2.*albedo"):
        train_run(tmp_path / "run", None, settings)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epochs=3", "epochs: point-net has no such"),
        ("model=pointnet", "model: must be one of point-net, "),
        ("dataset=kitti", "dataset"),
        ("steps=3", "point-net has no such"),
        ("batch_size=1", "batch_size"),
        ("learning_rate=nan", "finite"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_bad_settings(override, message):
    with pytest.raises(ValueError, match=message):
        make_recipe({}, [override])


def test_shipped_recipes_are_valid():
    datasets = {make_recipe(read_recipe_file(name), []).dataset for name in RECIPES}
    assert datasets == {"renders", "world", "mit", "sintel", "shapenet"}
