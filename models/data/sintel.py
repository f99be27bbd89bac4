"""MPI-Sintel (Butler et al. 2012): its intrinsic-image and depth releases, in one folder."""

import re
from functools import partial
from pathlib import Path

from pointops import InputError
from pointops.io import read_depth, read_intrinsics
from pointops.models.base.color import read_linear
from pointops.models.data.example import DataOptions, Example, Source, Split, hold_out

# The scene split of Narihira, Maire and Yu (2015).
TRAIN_SCENES = "alley_1 bamboo_1 bandage_1 cave_2 market_2 market_6 shaman_2 sleeping_1 temple_2"
TEST_SCENES = "alley_2 bamboo_2 bandage_2 cave_4 market_5 mountain_1 shaman_3 sleeping_2 temple_3"
_VALIDATION_SCENE = "market_6"


def sources(options: DataOptions, split: Split) -> list[Source]:
    """The scene split or, given a published list of training frames, the image split."""
    root, frame_list = options.root, options.frame_list
    root = root / "training" if (root / "training").is_dir() else root
    train_scenes, test_scenes = TRAIN_SCENES.split(), TEST_SCENES.split()
    if frame_list is None:
        train_scenes.remove(_VALIDATION_SCENE)
        scenes = {"train": train_scenes, "validation": [_VALIDATION_SCENE], "test": test_scenes}
        return [source for scene in scenes[split] for source in _scene(root, scene)]
    named = re.findall(r"([a-z]+_\d)[/_](frame_\d{4})", frame_list.read_text(errors="replace"))
    listed = {f"{scene}/{frame}" for scene, frame in named}
    frames = [
        source for scene in sorted(train_scenes + test_scenes) for source in _scene(root, scene)
    ]
    if not listed or (missing := listed - {source.name for source in frames}):
        raise InputError(
            f"{frame_list}: {f'{min(missing)} is not in {root}' if listed else 'names no frame'}"
        )
    chosen = [source for source in frames if (source.name in listed) != (split == "test")]
    return chosen if split == "test" else hold_out(chosen, split)


def _scene(root: Path, scene: str) -> list[Source]:
    images = sorted((root / "clean_noshadingtextures" / scene).glob("*.png"))
    shadings = sorted((root / "shading" / scene).glob("*.png"))  # numbered differently
    if not images or len(images) != len(shadings):
        raise InputError(
            f"{root}: {scene} has {len(images)} frames in clean_noshadingtextures "
            f"and {len(shadings)} in shading"
        )
    found = []
    for image, shading in zip(images, shadings, strict=True):
        files = (
            image,
            root / "depth" / scene / f"{image.stem}.dpt",
            root / "camdata_left" / scene / f"{image.stem}.cam",
            root / "albedo_noshadingtextures" / scene / image.name,
            shading,
        )
        found.append(Source(f"{scene}/{image.stem}", files, partial(_read, *files)))
    return found


def _read(image: Path, depth: Path, camera: Path, albedo: Path, shading: Path) -> Example:
    reflectance = read_linear(albedo, is_srgb=True)
    return Example(
        read_linear(image, is_srgb=True),
        read_depth(depth),
        read_intrinsics(camera),
        reflectance.max(-1) > 0,  # black albedo marks a rendering defect
        reflectance,
        read_linear(shading, is_srgb=True),
    )
