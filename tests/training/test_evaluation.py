import json

import numpy as np
import pytest

pytest.importorskip("skimage")
from pointops.io import read_image
from pointops.models import decompose
from pointops.models.data import folder, mit
from pointops.models.data.example import DataOptions
from pointops.models.evaluation import metrics
from pointops.models.evaluation.scoring import BASELINES, overall, protocol_of, score
from tests.examples import exit_of

METRICS = [metrics.mse, metrics.grosse_lmse, metrics.sintel_mse, metrics.sintel_lmse, metrics.dssim]


def test_the_trivial_baseline_has_its_known_scores_on_mit(data):
    protocol, baseline = protocol_of("mit"), BASELINES["albedo = image, shading = 1"]
    examples = [source.read() for source in mit.sources(DataOptions(data / "mit"), "test")]
    means = overall(
        protocol, [score(protocol, example, baseline(example.image)) for example in examples]
    )
    assert list(means["geometric"].values())[:4] == pytest.approx(
        [4.86, 4.69, 5.10, 2.15], abs=0.006
    )
    assert list(means["arithmetic"].values())[:4] == pytest.approx(
        [7.62, 5.18, 6.98, 3.37], abs=0.006
    )


@pytest.mark.parametrize("metric", METRICS)
def test_scale_and_masked_pixels_do_not_count(metric):
    truth, other = np.random.default_rng(0).random((2, 40, 60, 3))
    mask = np.tri(40, 60, 10, dtype=bool)
    assert metric(truth, np.where(mask[..., None], 7 * truth, other), mask) == pytest.approx(
        0, abs=1e-12
    )
    assert metric(truth, 7 * other, mask) == pytest.approx(metric(truth, other, mask))
    assert metric(truth, other, mask) > 0.01


def test_sintels_error_clips_the_scaled_prediction():
    truth, prediction, mask = (
        np.ones((1, 2, 3)),
        np.array([[[1.0] * 3, [2.0] * 3]]),
        np.ones((1, 2), bool),
    )
    assert metrics.mse(truth, prediction, mask) == pytest.approx((0.4**2 + 0.2**2) / 2)
    assert metrics.sintel_mse(truth, prediction, mask) == pytest.approx(0.4**2 / 2)


def test_the_command_writes_a_table_json_and_a_contact_sheet(frames, tmp_path, capsys):
    frames.rename(tmp_path / "test")
    assert (
        exit_of(["evaluate", "--dataset", "folder", "--data", tmp_path, "--out", tmp_path / "out"])
        == 0
    )
    methods = json.loads((tmp_path / "out/scores.json").read_text())["methods"]
    assert list(methods) == ["default", *BASELINES] and len(methods["default"]["frames"]) == 6
    assert (
        f"{methods['default']['frames']['frame 3']['MSE albedo']:.2f} /" in capsys.readouterr().out
    )
    assert read_image(tmp_path / "out/contact_sheet.png").rgb.shape[0] > 6 * 200
    command = ["evaluate", "--dataset", "folder", "--data", tmp_path, "--out", tmp_path / "out"]
    assert exit_of([*command, "--stress"]) == 0
    report = json.loads((tmp_path / "out/scores.json").read_text())
    assert len({str(method["overall"]) for method in report["methods"].values()}) == 9
    example = folder.sources(DataOptions(tmp_path), "test")[3].read()
    light = decompose(example.image, example.depth, color_space="linear").light.numpy()
    expected = np.degrees(np.arccos(light @ [0, -0.6, -0.8])).mean()
    assert report["light_error_degrees"]["frame 3"] == pytest.approx(expected, abs=0.01)
    assert "needs a data folder" in exit_of(["evaluate", "--dataset", "mit"])
