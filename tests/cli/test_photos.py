"""Images without depth."""

import os
import shutil

import numpy as np
import pytest

from pointops.models import decompose
from tests.examples import exit_of


def test_a_photo_goes_to_tlpnet_and_the_command_says_so(files, capsys):
    assert exit_of("decompose rgb.png --out out --format npy") == 0
    assert {*os.listdir("out")} == {"albedo.npy", "shading.npy", "overview.png", "result.json"}
    np.testing.assert_array_equal(np.load("out/albedo.npy"), decompose(files[0]).albedo)
    said = capsys.readouterr().out
    assert "model       tlpnet" in said and "depth       none given" in said


def test_a_folder_of_photos_and_clouds_gives_each_its_model(files, capsys):
    os.mkdir("mixed")
    for name in ("rgb.png", "scan.ply"):
        shutil.copy(name, "mixed")
    assert exit_of("decompose mixed --out out") == 0
    assert "tlpnet" in capsys.readouterr().out
    assert os.path.exists("out/rgb/shading.png") and os.path.exists("out/scan/shading.ply")
    assert exit_of("decompose mixed --out out") == 0
    assert "2 already there" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("decompose rgb.png --model point-net", "--depth or --estimate-depth"),
        ("decompose rgb.png --format ply", "--depth or --estimate-depth"),
        ("relight rgb.png --direction 0,0,-1", "--depth or --estimate-depth"),
        ("decompose rgb.png --intrinsics camera.txt", "--intrinsics goes with"),
        ("decompose rgb.png --depth depth.png --model tlpnet", "uses no depth"),
        ("decompose scan.ply --model tlpnet", "only splits images"),
    ],
)
def test_options_that_do_not_go_together(files, command, message):
    assert message in exit_of(f"{command} --out out.png")
    assert not os.path.exists("out.png")
