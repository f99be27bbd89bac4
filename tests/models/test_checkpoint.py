import json
import os

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from bench.published import Published
from pointops.models import PoIntNet, Preparation, decompose, load, save
from pointops.models.networks.registry import SHIPPED
from tests.examples import assert_identical, with_trained_norms


def test_round_trip(tmp_path):
    model = with_trained_norms(PoIntNet())
    model.preparation = Preparation(k=9)
    save(model, tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert_identical(loaded.state_dict(), model.state_dict())
    assert loaded.preparation == Preparation(k=9)
    assert not loaded.training
    assert all(parameter.requires_grad for parameter in loaded.parameters())


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_are_float16_and_load_as_float32(name):
    stored = safetensors.torch.load_file(SHIPPED[name])
    assert {tensor.dtype for tensor in stored.values()} == {torch.float16, torch.int64}
    assert {parameter.dtype for parameter in load(name).parameters()} == {torch.float32}


def test_the_shipped_weights_stay_under_35_mb():
    assert sum(path.stat().st_size for path in {*SHIPPED.values()}) < 35e6


@pytest.mark.parametrize("prefix", ["", "module."])
def test_authors_layout_computes_the_same_function_but_cannot_decompose(tmp_path, prefix):
    theirs = with_trained_norms(Published())
    state = theirs.state_dict()
    assert state["shadingnet.pos_pred.feat.stn.conv1.weight"].shape == (64, 6, 1)
    torch.save({prefix + key: tensor for key, tensor in state.items()}, tmp_path / "theirs.pth")
    model = load(tmp_path / "theirs.pth")
    points, normals = torch.rand(1, 50, 6), torch.rand(1, 50, 3)
    assert_close(
        [x.mT for x in model(points, normals)],
        list(theirs(points.mT, normals.mT)),
        atol=1e-4,
        rtol=0,
    )
    with pytest.raises(ValueError, match="authors' layout"):
        decompose(torch.zeros(4, 4, 3, dtype=torch.uint8), torch.ones(4, 4), model=model)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_cannot_run_code(tmp_path):
    torch.save({"weight": MakesAFolder(tmp_path / "made")}, tmp_path / "model.pth")
    with pytest.raises(ValueError, match="more than tensors"):
        load(tmp_path / "model.pth")
    assert not (tmp_path / "made").exists()


def test_bad_files_name_their_fault(tmp_path):
    def described(**changes):
        description = {
            "format_version": 1,
            "architecture": "point-net",
            "preparation": None,
        } | changes
        return safetensors.torch.save({"x": torch.ones(1)}, {"pointops": json.dumps(description)})

    files = [
        ("cut.safetensors", SHIPPED["default"].read_bytes()[:100_000], "damaged"),
        ("empty.safetensors", b"", "damaged"),
        ("empty.pth", b"", "damaged"),
        ("text.pth", b"hello", "damaged"),
        ("other.safetensors", safetensors.torch.save({"x": torch.ones(1)}), "not a pointops"),
        ("newer.safetensors", described(format_version=99), "newer pointops"),
        ("partial.safetensors", described(), "not a point-net"),
    ]
    for name, content, message in files:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            load(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="default, point-net"):
        load("pointnet")


def test_saving_refuses_what_would_not_load(tmp_path):
    model = PoIntNet()
    with pytest.raises(ValueError, match="frozen"):
        save(model.frozen(), tmp_path / "model.safetensors")
    model.albedo.encoder.layers[0].norm.running_var[0] = 1e6
    with pytest.raises(ValueError, match="infinity"):
        save(model, tmp_path / "model.safetensors", torch.float16)
    assert not list(tmp_path.iterdir())
