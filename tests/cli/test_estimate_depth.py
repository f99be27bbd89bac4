"""The real loading path, on tiny untrained models of both architectures."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

from tests.examples import exit_of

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
