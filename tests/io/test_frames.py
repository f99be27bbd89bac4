import struct
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch

from pointops import InputError, backproject
from pointops.io import depth_from_relative, encode_png, read_depth, read_frame, read_image

RGB = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
DEPTH = np.arange(1000, 1048, dtype=np.uint16).reshape(6, 8)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rgb.png").write_bytes(encode_png(RGB))
    np.save("depth.npy", DEPTH)


def write_exr(name, channels):
    pytest.importorskip("OpenEXR").File({}, channels).write(name)


def write_pfm(name, values, scale):
    kind, order = b"PF" if values.ndim == 3 else b"Pf", "<f4" if scale < 0 else ">f4"
    header = b"%s\n%d %d\n%f\n" % (kind, values.shape[1], values.shape[0], scale)
    Path(name).write_bytes(header + values[::-1].astype(order).tobytes())


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
@pytest.mark.parametrize("name", ["größe 图.PNG", "a.TIFF"])
def test_kinds_of_8_bit_image(mode, name):
    picture = PIL.Image.fromarray(RGB).convert(mode)
    if "A" in mode:
        picture.putalpha(PIL.Image.fromarray(255 * np.tri(6, 8, dtype=np.uint8)))
    picture.save(name)
    rgb, mask, color_space, _ = read_image(name)
    assert color_space == "srgb" and (mask is None) == ("A" not in mode)
    assert mask is None or np.array_equal(mask, np.tri(6, 8))
    shown = np.s_[:] if mask is None else mask
    np.testing.assert_array_equal(rgb[shown], np.array(picture.convert("RGB"))[shown])


def test_only_radiance_formats_say_that_they_are_linear():
    values = RGB.astype(np.float32) / 64
    write_exr("a.exr", {"RGB": values})
    write_pfm("a.pfm", values, -1)
    cv2.imwrite("a.tif", values[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    np.save("a.npy", values)
    for name, space in {"exr": "linear", "pfm": "linear", "tif": None, "npy": None}.items():
        image = read_image(f"a.{name}")
        np.testing.assert_array_equal(image.rgb, values)
        assert image.color_space == space


def test_planar_and_turned_tiffs():
    deep = RGB * np.uint16(257)
    options = {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}
    pytest.importorskip("tifffile").imwrite(
        "a.tif", deep.transpose(2, 0, 1), extratags=[(274, "H", 1, 6)], **options
    )
    frame = read_frame("a.tif", "depth.npy")
    np.testing.assert_array_equal(frame.rgb, np.rot90(deep, -1))
    np.testing.assert_array_equal(frame.depth, np.rot90(DEPTH, -1))


def test_every_depth_format_gives_the_same_values():
    floats = DEPTH.astype(np.float32)
    Path("d.png").write_bytes(encode_png(DEPTH))
    cv2.imwrite("d.tiff", DEPTH), cv2.imwrite("float.tiff", floats)
    write_exr("z.exr", {"Z": floats}), write_exr("grey.exr", {"RGB": np.dstack([floats] * 3)})
    write_exr("pass.exr", {"RGB": np.ones((6, 8, 3), np.float32), "Z": floats})
    write_pfm("little.pfm", floats, -0.00390625 * 64), write_pfm("big.pfm", floats, 1)
    np.save("wide.npy", DEPTH.astype(">i8")[..., None]), np.save("torch.npy", floats[None, None])
    Path("d.dpt").write_bytes(b"PIEH" + struct.pack("<ii", 8, 6) + floats.tobytes())
    for path in set(Path().iterdir()) - {Path("rgb.png")}:
        np.testing.assert_array_equal(read_depth(path), DEPTH, str(path))


def test_disparity_and_inverse_depth():
    Path("calib.txt").write_text(
        "cam0=[10 0 3.5; 0 10 2.5; 0 0 1]\r\ndoffs=1.5\r\nbaseline=500\r\n"
    )
    write_pfm("disp0.pfm", np.where(DEPTH > 1000, 5000 / DEPTH - 1.5, np.inf), -1)
    expected = np.where(DEPTH > 1000, DEPTH, 0)
    np.testing.assert_allclose(
        read_frame("rgb.png", "disp0.pfm", "calib.txt").depth, expected, 1e-6
    )
    Path("disp_occ_0").mkdir(), np.save("disp_occ_0/10.npy", DEPTH)
    for name in ("disp0.pfm", "disp_occ_0/10.npy"):
        with pytest.raises(InputError, match="--depth-kind"):
            read_frame("rgb.png", name)
    np.testing.assert_allclose(
        read_frame("rgb.png", "depth.npy", depth_kind="inverse").depth, 1 / DEPTH, 1e-6
    )


def test_relative_depth_is_recovered_whatever_its_scale_and_shift():
    depth = 1 / np.linspace(1, 0.2, 5000).reshape(50, 100)
    near, far = np.quantile(depth, [0.02, 0.98])
    found = depth_from_relative(37 / depth - 11, far / near)
    np.testing.assert_allclose(found * near, depth, rtol=1e-3)


def test_coarse_depth_keeps_planes_edges_and_its_camera():
    def scene(height, width):
        v, u = (np.indices((height, width)) + 0.5) / [[[height]], [[width]]]
        return np.where(u < 0.5, 1 / (1 + 0.1 * v), np.where(v < 0.5, 5, 0))

    Path("rgb.png").write_bytes(encode_png(np.zeros((24, 32, 3), np.uint8)))
    np.save("depth.npy", scene(6, 8))
    for camera in ("10,10,3.5,2.5", "40,40,15.5,11.5"):
        frame = read_frame("rgb.png", "depth.npy", camera)
        np.testing.assert_allclose(frame.intrinsics[:2], [[40, 0, 15.5], [0, 40, 11.5]])
    np.testing.assert_allclose(frame.depth[2:-2, :12], scene(24, 32)[2:-2, :12], 1e-5)
    np.testing.assert_allclose(frame.depth, scene(24, 32), 0.01)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation_turns_image_depth_and_camera_together(orientation):
    def turned(values):
        picture = PIL.Image.fromarray(values)
        picture.getexif()[274] = orientation
        return picture

    picture = turned(RGB)
    picture.save("turned.png", exif=picture.getexif())
    upright = np.array(PIL.ImageOps.exif_transpose(turned(DEPTH)))
    np.save("upright.npy", upright)
    told = {} if orientation > 4 else {"aligned_to": "stored"}
    frame = read_frame("turned.png", "depth.npy", "9,11,3,2", **told)
    np.testing.assert_array_equal(frame.rgb, PIL.ImageOps.exif_transpose(picture))
    np.testing.assert_array_equal(frame.depth, upright)
    ranges = [
        backproject(torch.tensor(depth), camera).norm(dim=-1).flatten().sort().values
        for depth, camera in (frame[1:3], (DEPTH, [[9, 0, 3], [0, 11, 2], [0, 0, 1]]))
    ]
    torch.testing.assert_close(*ranges)
    if told:
        with pytest.raises(InputError, match="--aligned-to"):
            read_frame("turned.png", "upright.npy")
    frame = read_frame("turned.png", "upright.npy", aligned_to="upright" if told else None)
    np.testing.assert_array_equal(frame.depth, upright)


def test_arrays_in_any_order_and_whole_numbers_in_an_exr():
    np.save("columns.npy", np.asfortranarray(RGB[None]))
    np.testing.assert_array_equal(read_image("columns.npy").rgb, RGB)
    write_exr("a.exr", {"Z": DEPTH.astype(np.uint32), "R": np.ones((6, 8), np.float16)})
    np.testing.assert_array_equal(read_depth("a.exr"), DEPTH)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("byte_order", "<>")
def test_the_orientation_is_found(kind, byte_order):
    exif = PIL.Image.Exif()
    exif.endian, exif[271], exif[274] = byte_order, "a maker", 7
    PIL.Image.fromarray(RGB).save("photo", kind, exif=exif)
    assert read_image("photo").orientation == 7


def test_an_array_of_objects_is_not_unpickled():
    np.save("a.npy", np.array([{}]))
    with pytest.raises(InputError, match="Python objects"):
        read_depth("a.npy")


SENSOR_FRAMES = [
    ("7scenes", "*.jpg", "*.png", "camera-*", 1878),
    ("cleargrasp_d435", "*.jpg", "*.exr", "*.yaml", 0.6),
    ("gqcnn_primesense", "*.png", "*.npy", "*.intr", 0.727),
    ("iphone_arkit", "*.jpg", "*.png", None, 2655),
    ("kitti", "rgb/*", "depth/*", "*.json", 3544),
    ("middlebury/Motorcycle", "*.png", "*.pfm", "calib.txt", 2643),
    ("nyu_metric3d", "rgb/*", "depth/*", "*.json", 3258),
    ("redwood", "color_00000*", "depth_00000*", "*.json", 1861),
    ("tiff_sileom", "*.png", "*.tiff", None, 340),
    ("tum_open3d", "*color*", "*depth*", None, 12075),
]


@pytest.mark.parametrize("entry", SENSOR_FRAMES, ids=lambda entry: entry[0])
def test_sensor_files(data, entry):
    folder, *patterns, median = entry
    frame = read_frame(*(next((data / "rgbd" / folder).glob(p)) for p in patterns if p))
    assert frame.depth.shape == frame.rgb.shape[:2]
    assert np.median(frame.depth[frame.depth > 0]) == pytest.approx(median, rel=0.01)


def test_unregistered_depth_is_declined(data):
    with pytest.raises(InputError, match="register the depth"):
        read_frame(*sorted((data / "rgbd/azure_kinect_unregistered").iterdir()))
