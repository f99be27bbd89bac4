import json
import os
import random

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from bench.published import Published
from pointops import InputError
from pointops.models import PoIntNet, PoIntNetLocal, Preparation, TLPNet, decompose, load, save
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


def rewritten(path, change):
    """`change` gets a checkpoint's description and tensors, and alters them in place."""
    with safetensors.safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["pointops"])
    tensors = safetensors.torch.load(path.read_bytes())
    change(description, tensors)
    path.write_bytes(safetensors.torch.save(tensors, {"pointops": json.dumps(description)}))
    return path


def as_format_1(description, _):
    description["format_version"] = 1
    del description["configuration"]
    if description["architecture"] != "tlpnet":
        description["preparation"]["depth_range"] = 64.0


def outputs_of(model):
    generator = torch.Generator().manual_seed(0)
    shapes = [(300, 6), (300, 3)] if model.needs_depth else [(20, 35, 3)]
    return model(*(torch.rand(shape, generator=generator) for shape in shapes))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (PoIntNet, {}),
        (PoIntNet, {"shader": False}),
        (PoIntNetLocal, {}),
        (TLPNet, {}),
        (TLPNet, {"levels": 2, "pyramid": False}),
    ],
)
def test_format_1_gets_its_configuration_and_computes_the_same_function(tmp_path, kind, options):
    model, path = with_trained_norms(kind(**options)), tmp_path / "model.safetensors"
    save(model, path)
    loaded = load(rewritten(path, as_format_1))
    assert (loaded.configuration, loaded.preparation) == (model.configuration, model.preparation)
    assert_identical(outputs_of(loaded), outputs_of(model))


def test_a_configuration_that_no_tensor_shows_is_kept(tmp_path):
    options = {"widths": (8, 16, 32, 32), "decoder_blocks": (1, 1, 1), "features": 4}
    model = with_trained_norms(PoIntNetLocal(cell_size=0.1, placements=2, **options))
    save(model, tmp_path / "model.safetensors")
    assert_identical(outputs_of(load(tmp_path / "model.safetensors")), outputs_of(model))
    usual = PoIntNetLocal(**options).eval()
    usual.load_state_dict(model.state_dict())
    assert not torch.allclose(outputs_of(usual).albedo, outputs_of(model).albedo)


@pytest.mark.parametrize("name", ["point-net-local", "tlpnet"])
def test_each_bad_setting_is_declined_by_name(tmp_path, name):
    model, path = load(name), tmp_path / "model.safetensors"
    save(model, path, torch.float16)
    good = path.read_bytes()
    for part in ("configuration", "preparation"):
        for key in vars(getattr(model, part)):
            for bad in (float("nan"), -1, 1e30, "1", None, [1], "missing"):

                def change(description, _, part=part, key=key, bad=bad):
                    description[part][key] = bad
                    if bad == "missing":
                        del description[part][key]

                path.write_bytes(good)
                with pytest.raises(InputError, match=f"model.safetensors: .*{key}"):
                    load(rewritten(path, change))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (-torch.ones(48), "negative"),
        (torch.ones(48).bool(), "floating"),
        (torch.ones(48) / 0, "inf"),
    ],
)
def test_impossible_statistics_are_declined(tmp_path, values, message):
    save(load("point-net-local"), path := tmp_path / "model.safetensors")
    rewritten(path, lambda _, tensors: tensors.update({"head.layers.0.norm.running_var": values}))
    with pytest.raises(InputError, match=message):
        load(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["safetensors", "zip.pth", "legacy.pth"])
def test_a_mutated_file_loads_or_gets_one_line(tmp_path, kind):
    path, rng = tmp_path / f"model.{kind}", random.Random(0)
    if kind == "safetensors":
        save(PoIntNetLocal(widths=(2, 2, 32, 32)), path)
    else:
        torch.save(
            {"a.weight": torch.ones(3, 3)}, path, _use_new_zipfile_serialization="zip" in kind
        )
    good, messages = path.read_bytes(), []
    for _ in range(150):
        data = bytearray(good[: rng.randrange(len(good))] if rng.random() < 0.3 else good)
        for _ in range(rng.randrange(1, 3) if data else 0):
            data[rng.randrange(min(len(data), 900))] = rng.choice(b'\0\xff09-"e.[')
        path.write_bytes(data)
        try:
            load(path)
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 100
    assert all(line.startswith(f"{path}: ") and "\n" not in line for line in messages)
