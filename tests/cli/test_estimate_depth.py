"""The real loading path, on tiny untrained models of both architectures and a published one."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import safetensors.torch
import torch

from pointops import io, models
from tests.examples import SAMPLE, exit_of

transformers = pytest.importorskip("transformers")
SIZES = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 28}
NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "initializer_range": 0.3}


def tiny(kind):
    if kind == "dpt":
        config = transformers.DPTConfig(
            **SIZES, **NECK, patch_size=14, intermediate_size=16, backbone_out_indices=[0, 1, 2, 3]
        )
    else:
        backbone = transformers.Dinov2Config(
            **SIZES, out_indices=[1, 2, 3, 4], reshape_hidden_states=False
        )
        config = transformers.DepthAnythingConfig(
            backbone_config=backbone, reassemble_hidden_size=16, depth_estimation_type=kind, **NECK
        )
    processor = transformers.DPTImageProcessorPil(size={"height": 56, "width": 56})
    return processor, transformers.AutoModelForDepthEstimation.from_config(config).eval()


@pytest.mark.parametrize("kind", ["relative", "metric", "dpt"])
def test_the_models_output_becomes_depth(files, tmp_path, kind):
    from pointops.models.monocular import estimate_depth

    processor, network = tiny(kind)
    processor.save_pretrained(tmp_path / kind), network.save_pretrained(tmp_path / kind)
    with torch.no_grad():
        raw = network(**processor(PIL.Image.fromarray(files[0]), return_tensors="pt"))
    raw = torch.nn.functional.interpolate(raw.predicted_depth[None], (30, 40), mode="bilinear")
    depth = estimate_depth(files[0], str(tmp_path / kind), depth_range=3)
    linear = depth if kind == "metric" else 1 / depth
    assert np.corrcoef(linear.ravel(), raw.flatten())[0, 1] > 0.99
    if kind != "metric":
        assert np.quantile(depth, [0.02, 0.98]) == pytest.approx([1, 3], rel=0.01)
    command = ["decompose", "rgb.png", "--estimate-depth", "--depth-model", tmp_path / kind]
    assert exit_of([*command, "--out", "out"]) == 0
    assert Path("out/albedo.png").exists()


def test_code_in_a_model_folder_is_not_run(files):
    Path("model").mkdir()
    Path("model/own.py").write_text("open('ran', 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("model/config.json").write_text(json.dumps(config))
    line = exit_of("decompose rgb.png --estimate-depth --depth-model model --out out")
    assert "cannot load the depth model" in line and "\n" not in line
    assert not Path("ran").exists()


def saved_dpt(change):
    """The command for a tiny DPT, after `change` has had its saved weights."""
    processor, network = tiny("dpt")
    processor.save_pretrained("model"), network.save_pretrained("model")
    weights = safetensors.torch.load(Path("model/model.safetensors").read_bytes())
    safetensors.torch.save_file(change(weights), "model/model.safetensors", {"format": "pt"})
    folder = Path("model").resolve()  # the last model is kept by its name
    return ["decompose", "rgb.png", "--estimate-depth", "--depth-model", folder, "--out", "out"]


def without(part):
    return lambda weights: {name: x for name, x in weights.items() if part not in name}


def standard_error_of(arguments):
    command = [sys.executable, "-m", "pointops.models", *arguments, "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_loading_is_silent_about_weights_that_are_never_used(files):
    assert standard_error_of(saved_dpt(without("layers.0.residual_layer1"))) == ""


@pytest.mark.parametrize(
    "change",
    [without("head.head.4.bias"), lambda weights: weights | {"head.head.4.bias": torch.ones(5)}],
    ids=["missing", "misshapen"],
)
def test_a_model_that_lacks_a_weight_is_declined(files, change):
    line = exit_of(saved_dpt(change))
    assert "1 of its weights are missing or misshapen, such as head.head.4.bias" in line


def test_a_weight_without_a_place_is_reported(files):
    with pytest.warns(UserWarning, match="does not use: head.more"):
        assert exit_of(saved_dpt(lambda weights: weights | {"head.more": torch.ones(5)})) == 0


def test_a_model_saved_in_float16_runs_in_float32(files, tmp_path):
    from pointops.models.monocular import estimate_depth

    processor, network = tiny("dpt")
    depths = []
    for dtype in (torch.float16, torch.float32):  # the second keeps the rounding of the first
        folder = tmp_path / str(dtype)
        processor.save_pretrained(folder), network.to(dtype).save_pretrained(folder)
        depths.append(estimate_depth(files[0], str(folder)))
    assert depths[0].std() > 0
    np.testing.assert_array_equal(*depths)


@pytest.mark.published_weights
def test_dpt_large_finds_the_normals_of_the_sample(tmp_path):
    from huggingface_hub import snapshot_download

    snapshot_download("Intel/dpt-large", allow_patterns=["*.json", "*.safetensors"])
    image, camera = SAMPLE / "rgb.jpg", SAMPLE / "intrinsics.txt"
    command = ["decompose", image, "--intrinsics", camera, "--format", "npy", "--out", tmp_path]
    assert standard_error_of([*command, "--estimate-depth", "--depth-model=Intel/dpt-large"]) == ""
    measured = models.decompose(**io.read_frame(image, SAMPLE / "depth.png", camera)._asdict())
    truth = measured.normals[measured.valid].numpy()

    def median_degrees(normals):
        return np.degrees(np.arccos(np.median((normals * truth).sum(-1))))

    estimated = median_degrees(np.load(tmp_path / "normals.npy")[measured.valid])
    assert estimated < 20 and estimated < median_degrees([0, 0, -1]) / 2
