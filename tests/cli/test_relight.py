import numpy as np
import PIL.Image
import pytest

from pointops.io import read_cloud, read_image
from pointops.models import decompose, relight
from pointops.models.display.pictures import to_srgb
from tests.examples import exit_of

FRAME = "relight rgb.png --depth depth.png"


def test_the_picture_is_the_functions_with_a_sphere_in_the_corner(files):
    assert exit_of(f"{FRAME} --position -900,0,0 --color 1,0.5,0.2 --strength 0.7 --out a.png") == 0
    expected = relight(decompose(*files), position=[-900, 0, 0], color=[1, 0.5, 0.2], strength=0.7)
    found = read_image("a.png").rgb
    np.testing.assert_array_equal(found[:-5], to_srgb(expected.numpy())[:-5])
    assert found[-3, -5, 0] > found[-3, -1, 0] and not found[-1, -1].any()


@pytest.mark.parametrize("name", ["a.gif", "a.WEBP"])
def test_sweep(files, name):
    assert exit_of(f"{FRAME} --sweep --out {name}") == 0
    with PIL.Image.open(name) as animation:
        assert animation.n_frames > 20 and animation.size == (40, 30)


def test_a_cloud(files):
    assert exit_of("relight scan.ply --direction 0,-1,-1 --out lit.ply") == 0
    np.testing.assert_array_equal(read_cloud("lit.ply").xyz, read_cloud("scan.ply").xyz)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out a.png", "give one of"),
        ("--direction 1,2 --out a.png", "three numbers"),
        ("--sweep --out a.png", ".gif or .webp"),
        ("--direction 1,2,3 --out depth.png --overwrite", "is an input"),
    ],
)
def test_bad_options(files, options, message):
    assert message in exit_of(f"{FRAME} {options}")
