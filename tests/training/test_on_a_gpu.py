"""`pointops train` and `pointops evaluate` on a GPU, against the same commands on the CPU."""

import contextlib
import json

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.overrides import TorchFunctionMode

from pointops.models import load
from tests.cuda.checks import MODELS
from tests.examples import exit_of

pytestmark = pytest.mark.gpu
# The settings of a tiny run, and its steps. In float16 the first may overflow and be skipped.
RECIPES = {
    "renders": ("points=64 shading_steps=2 albedo_steps=2", 4),
    "local": ("points=100 steps=5", 5),
    "surface": ("small_share=1 cloud_share=0.4 steps=5", 5),
    "tlpnet": ("image_size=32 albedo_steps=2 shading_steps=2 joint_steps=2", 6),
}
# At this rate the weights hardly move, so a step has the same gradient in every run.
COMMON = "dataset=folder batch_size=3 learning_rate=1e-6 schedule=constant"


class Interruption(Exception):
    pass


class Watcher(TorchFunctionMode):
    """Records a run's steps, and gives every device the CPU's random numbers."""

    def __init__(self, most_steps):
        super().__init__()
        self.most_steps, self.steps = most_steps, 0
        self.scales = []  # the loss scale before each of its updates
        self.gradients = {}  # by step and optimiser, where they are finite

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.rand, torch.randn, torch.randint, torch.randperm):
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs.get("device"))
        if function is torch.Tensor.backward:
            if self.steps == self.most_steps:
                raise Interruption
            self.steps += 1
        if function is torch._amp_update_scale_:
            self.scales.append(float(args[0]))
        return function(*args, **kwargs)

    def note_gradients(self, optimizer, *_):
        parameters = [x for group in optimizer.param_groups for x in group["params"]]
        gradient = torch.cat([x.grad.flatten() for x in parameters if x.grad is not None])
        if gradient.isfinite().all():
            self.gradients[self.steps, type(optimizer).__name__.lower()] = gradient


@pytest.fixture
def train(frames, tmp_path):
    """Starts or resumes the run of this name, and returns its Watcher."""
    for package in ("accelerate", "pydantic", "tensorboard"):
        pytest.importorskip(package)
    from accelerate.state import AcceleratorState

    def watched(name, recipe, settings, most_steps=None):
        AcceleratorState._reset_state(reset_partial_state=True)  # it holds one device for good
        settings = f"{COMMON} {RECIPES[recipe][0]} {settings}".split()
        settings += [f"data={frames}", f"cache={tmp_path / 'cache'}"]
        options = ["--recipe", recipe, "--out", tmp_path / name, "--resume"]
        watcher = Watcher(most_steps)
        hook = register_optimizer_step_post_hook(watcher.note_gradients)
        with hook, contextlib.suppress(Interruption), watcher:
            assert not exit_of(["train", *options, *settings])
        return watcher

    return watched


def distance_moved(run):
    first, last = (load(run / f"{name}.safetensors").parameters() for name in ("initial", "last"))
    return torch.cat([(b - a).flatten() for a, b in zip(first, last, strict=True)]).norm().item()


# On so few points, rounding changes which of them win a maximum, and so the gradient. The
# tolerances catch a gradient that is missing, misdirected or still scaled; tests/nn is finer.
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.1), ("float16", 0.4)])
@pytest.mark.parametrize("optimizer", ["adam", "muon"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_steps_have_the_cpus_gradients(train, tmp_path, recipe, optimizer, precision, tolerance):
    found = train("gpu", recipe, f"optimizer={optimizer} precision={precision}")
    expected = train("cpu", recipe, f"optimizer={optimizer} precision=float32 device=cpu")
    assert found.steps == RECIPES[recipe][1]
    assert len(found.scales) == (found.steps if precision == "float16" else 0)
    assert {name for _, name in found.gradients} == {"adam", optimizer}
    for step, gradient in found.gradients.items():
        truth = expected.gradients[step]
        assert gradient.is_cuda and (gradient.cpu() - truth).norm() <= tolerance * truth.norm()
    assert 0.1 < distance_moved(tmp_path / "gpu") / distance_moved(tmp_path / "cpu") < 1.2


def test_a_run_resumes_with_its_loss_scale(train):
    settings = "optimizer=muon precision=float16 checkpoint_every=3 workers=1"
    broken = train("run", "local", settings, most_steps=4)
    resumed = train("run", "local", settings)
    assert resumed.steps == 2 and resumed.gradients
    assert resumed.scales[0] == broken.scales[3] < broken.scales[0]


@pytest.mark.parametrize("model", MODELS)
def test_evaluation_gives_the_cpus_scores(frames, tmp_path, model):
    pytest.importorskip("skimage")
    scores = []
    for device in ("cuda", "cpu"):
        options = ["--data", frames, "--validation", "--stress", "--model", model]
        options += ["--device", device, "--out", tmp_path / device]
        assert not exit_of(["evaluate", "--dataset", "folder", *options])
        methods = json.loads((tmp_path / device / "scores.json").read_text())["methods"]
        scores.append({name: method["overall"] for name, method in methods.items()})
    assert model in scores[0]
    torch.testing.assert_close(*scores, rtol=0.01, atol=0.005)  # they are shown to two places
