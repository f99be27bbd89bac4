import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pointops.io import encode_png, read_image
from pointops.models import FrameStream, decompose
from pointops.models.cli.pairing import find_pairs
from tests.examples import exit_of

COMMAND = "decompose color --depth range --format npy --out out"


@pytest.fixture
def sequence(files):
    Path("color").mkdir(), Path("range").mkdir()
    for number in range(5):
        Path(f"color/rgb_{number:03}.PNG").write_bytes(encode_png(np.roll(files[0], number, 1)))
        Path(f"range/d16-{number}.png").write_bytes(encode_png(np.roll(files[1], number, 1)))
    Path("color/._rgb_000.PNG").touch(), Path("color/notes.txt").touch()
    return files


def test_one_bad_frame_stops_nothing_and_a_rerun_skips_the_rest(sequence, capsys):
    shutil.move("range/d16-1.png", "aside"), os.truncate("color/rgb_004.PNG", 99)
    assert exit_of(COMMAND) == "error: 2 of 5 inputs failed"
    said = capsys.readouterr().out
    assert "rgb_001.PNG: no depth files match" in said and "rgb_004.PNG: damaged" in said
    stream = FrameStream()
    _, expected = (stream(*(np.roll(x, shift, 1) for x in sequence)) for shift in (0, 3))
    np.testing.assert_array_equal(np.load("out/rgb_003/albedo.npy"), expected.albedo)

    shutil.move("aside", "range/d16-1.png"), os.remove("color/rgb_004.PNG")
    os.remove("out/rgb_002/light.npy")
    assert exit_of(COMMAND) == 0
    assert "2 written to out, 2 already there" in capsys.readouterr().out


def test_a_sequence_has_one_display_gain_unless_it_is_none(sequence):
    rgb, _ = sequence
    Path("color/rgb_001.PNG").write_bytes(encode_png(rgb // 2))
    shutil.copy("range/d16-0.png", "range/d16-1.png")
    for out, option, is_shared in (("one", "", True), ("own", "--no-sequence", False)):
        assert exit_of(f"decompose color --depth range --layers shading {option} --out {out}") == 0
        assert {x.name for x in Path(out, "rgb_001").iterdir()} == {"shading.png", "result.json"}
        first, dim = (read_image(f"{out}/rgb_00{i}/shading.png").rgb.mean() for i in (0, 1))
        assert (dim < 0.7 * first) == is_shared
    assert exit_of(f"{COMMAND} --no-sequence") == 0
    expected = decompose(*(np.roll(x, 3, 1) for x in sequence))
    np.testing.assert_array_equal(np.load("out/rgb_003/albedo.npy"), expected.albedo)
    assert "--layers takes" in exit_of(f"{COMMAND} --layers paint")


def test_pairing(tmp_path):
    for name in ("a.jpg", "a.png", "b1.jpg", "c1.jpg", "d/a.npy", "d/x1.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True), (tmp_path / name).touch()
    pairs = find_pairs(tmp_path, tmp_path / "d/*.npy")
    assert [(pair.name, len(pair.depths)) for pair in pairs] == [
        ("a.jpg", 1),
        ("a.png", 1),
        ("b1", 0),
        ("c1", 0),
    ]
    with pytest.raises(ValueError, match="the same files"):
        find_pairs(tmp_path, tmp_path)


def test_torchrun_shares_the_frames_and_survives_a_bad_one(sequence):
    os.truncate("color/rgb_001.PNG", 99), os.truncate("color/rgb_003.PNG", 99)
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    run = subprocess.run(
        [sys.executable, *f"{launcher} -m pointops.models {COMMAND} --device cpu".split()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert run.returncode != 0 and "3 written" in run.stdout and "0 written" in run.stdout
    assert sorted(os.listdir("out")) == ["rgb_000", "rgb_002", "rgb_004"]
