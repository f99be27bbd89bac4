import os
import shutil

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

pytest.importorskip("accelerate")
pytest.importorskip("tensorboard")
from pointops.io import encode_png, read_depth, read_image
from pointops.models import Preparation, prepare
from pointops.models.data import folder, mit, renders, shapenet, sintel
from pointops.models.data.example import DataOptions
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.training import clouds, losses
from pointops.models.training.augment import rearranged, repainted
from pointops.models.training.cache import Cache
from tests.examples import exit_of


def triples(example):
    grid, mask = clouds.labelled_grid(example, Preparation())
    return grid[mask].unflatten(1, (6, 3)).unbind(1)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def assert_labels_explain_the_image(example, tolerance):
    _, color, _, albedo, shading, _ = triples(example)
    assert (albedo * shading / SHADING_LEVEL - color).abs().median() < tolerance


def test_mit(data):
    splits = {
        split: mit.sources(DataOptions(data / "mit"), split)
        for split in ("train", "validation", "test")
    }
    assert [len(sources) for sources in splits.values()] == [88, 2, 10]
    assert (
        len({source.name.split("/")[0] for sources in splits.values() for source in sources}) == 20
    )
    for source in splits["train"][22:24]:
        assert_labels_explain_the_image(source.read(), 0.02)
    xyz, _, normals, *_ = triples(splits["train"][0].read())
    assert correlation(xyz[:, :2], normals[:, :2]) > 0.8  # the apple bulges toward the camera


def test_shapenet_light_labels_explain_its_shading(data, tmp_path):
    shutil.copytree(
        data / "shapenet_intrinsic/primitives",
        tmp_path / "shapes_train",
        copy_function=shutil.copyfile,
    )
    shutil.copyfile(data / "shapenet_intrinsic/shader.npy", tmp_path / "shader.npy")
    sources = shapenet.sources(DataOptions(tmp_path), "train")
    assert len(sources) == 4
    for source in sources:
        assert_labels_explain_the_image(source.read(), 0.01)
        _, _, normals, _, shading, light = triples(source.read())
        fits = [
            correlation((normals * light * torch.tensor(flip)).sum(1).clamp(min=0), shading[:, 0])
            for flip in ([1, 1, 1], [1, -1, 1], [-1, -1, 1])
        ]
        assert fits[0] > 0.7 and fits[0] > max(fits[1:]) - 0.02  # shadows and falloff are the rest


@pytest.fixture
def sintel_root(tmp_path):
    for scene in f"{sintel.TRAIN_SCENES} {sintel.TEST_SCENES}".split():
        for frame in (1, 2):
            picture = np.full((4, 6, 3), 100 * frame, np.uint8)
            albedo = picture.copy()
            albedo[0, 0] = 0
            files = {
                f"clean_noshadingtextures/{scene}/frame_{frame:04}.png": encode_png(picture),
                f"albedo_noshadingtextures/{scene}/frame_{frame:04}.png": encode_png(albedo),
                f"shading/{scene}/out_{frame + 169:04}.png": encode_png(picture),
                f"depth/{scene}/frame_{frame:04}.dpt": b"PIEH"
                + np.int32([6, 4]).tobytes()
                + np.ones(24, "f4").tobytes(),
                f"camdata_left/{scene}/frame_{frame:04}.cam": b"PIEH"
                + np.r_[np.eye(3).ravel(), np.zeros(12)].tobytes(),
            }
            for name, content in files.items():
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(content)
    return tmp_path


def test_sintel_splits(sintel_root, tmp_path):
    def names(*arguments):
        return [
            {source.name for source in sintel.sources(DataOptions(sintel_root, *arguments), split)}
            for split in ("train", "validation", "test")
        ]

    assert [len(part) for part in names()] == [16, 2, 18]
    (tmp_path / "list.txt").write_text(
        "/x/cave_4_frame_0002-7.png\r\nclean/alley_1/frame_0001.png\r\n"
    )
    train, validation, test = names(tmp_path / "list.txt")
    assert train | validation == {"cave_4/frame_0002", "alley_1/frame_0001"} and len(test) == 34
    example = sintel.sources(DataOptions(sintel_root), "train")[1].read()
    np.testing.assert_array_equal(example.shading, example.image)
    assert example.mask.sum() == 23 and example.depth.shape == (4, 6)


def test_sintel_against_its_published_files(data):
    listed = (data / "sintel/splits/narihira/source_clean_train.txt").read_text().split()
    assert {line.split("/")[1] for line in listed} == set(sintel.TRAIN_SCENES.split())
    picture, scene = data / "sintel/market_5/clean/frame_0011.png", data / "sintel/market_5"
    example = sintel._read(
        picture,
        scene / "depth/frame_0011.dpt",
        scene / "camdata_left/frame_0011.cam",
        picture,
        picture,
    )
    assert example.depth.shape == (436, 1024) and example.intrinsics[0].tolist() == [1120, 0, 511.5]


def test_renders_are_seeded_and_their_geometry_is_prepares():
    render = pytest.importorskip("pointops.models.data.render").render
    for first, second in zip(render(3), render(3), strict=True):
        np.testing.assert_array_equal(first, second)
    for seed in range(4):
        scene = render(seed, sensors=0)
        normals = prepare(
            scene.albedo, scene.depth, scene.intrinsics, color_space="linear", mask=scene.mask
        )[1]
        assert (
            np.median((normals.numpy() * scene.normals.reshape(-1, 3)).sum(1)[scene.mask.ravel()])
            > 0.99
        )
    assert_labels_explain_the_image(renders.sources(DataOptions(scenes=1), "train")[0].read(), 0.02)


def test_rendered_folders_use_the_assets_and_are_a_data_set(tmp_path):
    open3d = pytest.importorskip("open3d")
    (assets := tmp_path / "assets").mkdir()
    command = ["render", "--count", 4, "--width", 48, "--height", 36, "--out"]
    assert "no meshes" in exit_of([*command, tmp_path / "rich", "--assets", assets])
    open3d.io.write_triangle_mesh(assets / "a.obj", open3d.geometry.TriangleMesh.create_cone())
    cv2.imwrite(str(assets / "b.hdr"), np.ones((8, 16, 3), np.float32))
    (assets / "c.png").write_bytes(encode_png(255 * np.tri(9, dtype=np.uint8)))
    assert exit_of([*command, tmp_path / "rich", "--assets", assets]) == 0
    assert exit_of([*command, tmp_path / "plain"]) == 0
    assert "not empty" in exit_of([*command, tmp_path / "plain"])
    rich, plain = (
        folder.sources(DataOptions(tmp_path / name), "train") for name in ("rich", "plain")
    )
    assert len(rich) == 3 and not np.array_equal(rich[0].read().image, plain[0].read().image)
    for source in rich:
        assert_labels_explain_the_image(source.read(), 0.05)


def test_augmented_labels_still_explain_the_colour(frames):
    grid, mask = clouds.labelled_grid(
        folder.sources(DataOptions(frames), "train")[0].read(), Preparation()
    )
    before = grid[mask].split(3, 1)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        _, color, normal, albedo, shading, light = repainted(
            rearranged(grid[mask], rng, 1), rng
        ).split(3, 1)
        assert_close(albedo * shading, SHADING_LEVEL * color, rtol=0.05, atol=0)
        assert_close((normal * light).sum(1), (before[2] * before[5]).sum(1))
        assert not torch.allclose(albedo.sum(1), before[3].sum(1), rtol=0.01)


def test_a_folder_needs_a_colour_space_for_16_bits(frames):
    image = frames / "frame 0/image.png"
    expected = folder.sources(DataOptions(frames), "train")[0].read().image
    image.write_bytes(encode_png(read_image(image).rgb.astype(np.uint16) * 257))
    with pytest.raises(ValueError, match="color_space"):
        folder.sources(DataOptions(frames), "train")[0].read()
    np.testing.assert_allclose(
        folder.sources(DataOptions(frames, color_space="srgb"), "train")[0].read().image,
        expected,
        rtol=1e-5,
    )


def test_the_cache_is_made_once_and_renewed_when_a_files_content_changes(frames, tmp_path):
    made = []

    def cache(settings="same"):
        def make(source):
            made.append(source)
            return {"depth": torch.tensor(source.read().depth.astype(np.float32))}

        result = Cache(
            tmp_path / "cache", folder.sources(DataOptions(frames), "train"), make, settings
        )
        result.fill()
        return result

    cache()
    shutil.copytree(frames, tmp_path / "copy"), shutil.rmtree(frames)
    frames = (tmp_path / "copy").rename(tmp_path / "moved")
    cache()
    assert len(made) == 5
    depth = frames / "frame 1/depth.png"
    stamp = depth.stat()
    depth.write_bytes(encode_png(np.full((12, 16), 7, np.uint16)).ljust(stamp.st_size, b"\0"))
    os.utime(depth, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert (cache()[1]["depth"] == 7).all() and len(made) == 6
    cache("other")
    assert len(made) == 11


def test_averaging_ignores_masked_pixels_and_pairs_neighbours():
    mask = torch.ones(4, 4, dtype=torch.bool)
    mask[:2, :2], mask[3, 3] = False, False
    cloud = clouds.by_averaging(mask[..., None] * torch.full((18,), 3.0), mask, 2)
    assert_close(cloud["rows"][:, :6], torch.full((3, 6), 3.0))
    assert sorted(cloud["pairs"].tolist()) == [[0, 2], [1, 2]]


def test_losses_have_the_papers_values():
    label = torch.tensor([[0.2, 0.4, 0.8], [0.4, 0.4, 0.4]])
    pairs = torch.tensor([[0, 1]])
    reshaded = label * torch.tensor([[0.5], [2]]) * torch.tensor([1, 0.6, 0.3])
    assert_close(losses.color_ratio_loss(reshaded, label, pairs), torch.tensor(0.0))
    assert_close(losses.color_ratio_loss(torch.ones(2, 3), label, pairs), torch.tensor(16.0).log())
    assert losses.color_ratio_loss(torch.zeros(2, 3), label, pairs).isfinite()
    assert_close(losses.gradient_loss(label + 1, label, pairs), torch.tensor(0.0))
    assert_close(losses.gradient_loss(torch.ones(2, 3), label, pairs), torch.tensor(0.2 / 3))
    assert losses.light_loss(torch.ones(2, 3), torch.zeros(2, 3)) == 0
    points = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1.1, 0, 0], [0, 0, 0]])
    assert losses.nearest_pairs(points, torch.tensor([0, 3, 4])).tolist() == [
        [0, 1],
        [1, 2],
        [2, 1],
        [3, 3],
    ]


def test_a_folder_reads_arrays_and_masks_as_their_pictures(frames):
    def prepared():
        return clouds.labelled_grid(
            folder.sources(DataOptions(frames), "train")[0].read(), Preparation()
        )

    frame, mask = frames / "frame 0", np.tri(12, 16, 3, dtype=np.uint8)
    depth = read_depth(frame / "depth.png")
    depth[5, 3] = 65535
    (frame / "depth.png").write_bytes(encode_png(depth))
    (frame / "mask.png").write_bytes(encode_png(255 * mask))
    expected = prepared()
    np.save(frame / "depth.npy", depth.astype(np.int32))
    np.save(frame / "image.npy", read_image(frame / "image.png").rgb)
    (frame / "depth.png").unlink(), (frame / "image.png").unlink()
    (frame / "mask.png").write_bytes(encode_png(mask))
    assert_close(prepared(), expected)
    (frame / "intrinsics.txt").write_text("500 500 320 240")
    with pytest.raises(ValueError, match="another size"):
        prepared()
