"""The measures on real scenes, on made-up ones whose answers are known."""

import json

import cv2
import numpy as np
import pytest

pytest.importorskip("skimage")
from pointops.io import encode_png
from pointops.models.display.pictures import to_srgb
from pointops.models.evaluation import real_measures as measures
from pointops.models.evaluation.real_sets import find_sets, images_of
from tests.examples import exit_of

ROWS, COLUMNS = np.indices((48, 64))
PAINT = np.where(ROWS // 12 % 2, 0.7, 0.3)[..., None] * np.float32([1, 0.8, 0.6])
LIGHTS = [np.where(side, 1, 0.25)[..., None] for side in (COLUMNS < 20, COLUMNS > 40)]
EVERYWHERE = np.ones((48, 64), bool)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_share_of_the_light_that_is_left_is_measured(share):
    images, albedos = ([PAINT * light**power for light in LIGHTS] for power in (1, share))
    assert measures.light_left(albedos, images, EVERYWHERE) == pytest.approx(share, abs=0.02)
    assert measures.texture_kept(albedos, images, EVERYWHERE) == pytest.approx(1, abs=0.03)
    faded = [PAINT**share] * 2
    assert measures.texture_kept(faded, images, EVERYWHERE) == pytest.approx(share, abs=0.03)
    strokes = COLUMNS < 10, COLUMNS > 30
    assert measures.shadow_left(albedos[0], images[0], *strokes) == pytest.approx(share, abs=0.02)
    assert measures.shadow_left(albedos[0], PAINT, *strokes) is None


def test_flicker_follows_points_through_the_poses():
    wall = cv2.blur(np.random.default_rng(0).random((48, 80, 3)), (3, 3))
    camera, views, images, albedos = np.array([[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1]]), [], [], []
    for step in range(3):  # 0.2 m to the right is 5 pixels, at 2 m
        pose = np.eye(4)
        pose[0, 3] = 0.2 * step
        views.append(measures.Posed(np.full((48, 64), 2.0), camera, pose))
        images.append(wall[:, 5 * step : 5 * step + 64] * 1.01**step)
        albedos.append(images[-1] * 1.01 ** (2 * step))
    assert measures.flicker(albedos, images, views) == pytest.approx(3, rel=0.01)


def test_the_command_finds_each_kind_of_set(tmp_path, capsys):
    photos, depth = [to_srgb(PAINT * light) for light in LIGHTS], np.full((48, 64), 900, np.uint16)
    strokes = np.select([COLUMNS < 10, COLUMNS > 30], [255, 128]).astype(np.uint8)
    files = {
        "rooms/a": {"image.png": photos[0], "albedo.png": to_srgb(PAINT), "mask.png": photos[0]},
        "lights/b": {"image_0.png": photos[0], "image_1.png": photos[1], "depth.png": depth},
        "shadows/c": {"image.jpg": photos[0], "strokes.png": strokes},
    }
    for folder, pictures in files.items():
        (tmp_path / "real" / folder).mkdir(parents=True)
        for name, picture in pictures.items():
            (tmp_path / "real" / folder / name).write_bytes(encode_png(picture))
    command = ["evaluate", "--dataset", "real", "--out", tmp_path / "out", "--data"]
    assert exit_of([*command, tmp_path]) == 0
    found = json.loads((tmp_path / "out/scores.json").read_text())["measures"]
    roots = {name: methods["square root"]["overall"] for name, methods in found.items()}
    assert roots.pop("rooms: albedo error") < 0.6 and len(roots) == 4
    assert list(roots.values()) == pytest.approx([0.5] * 4, abs=0.03)
    assert found["lights: texture kept"]["uniform grey"]["overall"] == 0
    assert f"{found['lights: light left']['model']['overall']:.2f}" in capsys.readouterr().out
    assert "no set of real scenes" in exit_of([*command, tmp_path / "out"])


def test_a_tone_curve_has_its_known_scores(data):
    found = {}
    for real_set in find_sets(data / "real"):
        cases = [read() for read in real_set.readers]
        scores = [case.score([*map(np.sqrt, images_of(case.frames))]) for case in cases]
        for measure in scores[0]:
            values = [one[measure] for one in scores if one[measure] is not None]
            found[real_set.name, measure] = real_set.average(values)
    expected = [0.519, 0.547, 0.495, 0.503, 0.503, 0.671]  # by an independent implementation
    assert list(found.values()) == pytest.approx(expected, abs=0.001)
