"""A damaged or oversized file gives a result or one clear line, in little memory and in silence."""

import json
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

from pointops import InputError
from pointops.io import read_cloud, read_depth, read_image, read_intrinsics
from tests.io import specimens
from tests.io.specimens import DEPTH, FLOATS, RGB, by_pillow, pcd, png_chunk

IMAGES = specimens.images()
JPEG, PNG = by_pillow(RGB, "JPEG", quality=95), by_pillow(RGB, "PNG")
FRAME, SCAN = JPEG.index(b"\xff\xc0"), JPEG.index(b"\xff\xda")
CODED = SCAN + 14
END = b"\xff\xd9"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def test_mutated_files_of_every_format():
    """In a process of its own, where a crash, the peak of memory and all output show."""
    command = [sys.executable, "-m", "tests.io.mutate", "150", "0"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(reports) == len(IMAGES | specimens.clouds() | specimens.cameras())
    for report in reports:
        assert report["whole"] == "read", report
        assert set(report["damaged"]) == {"read", "declined"}, report
        assert report["megabytes"] < 200, report


@pytest.mark.parametrize("name", IMAGES)
def test_a_cut_image_is_declined(saved, name):
    for share in (0.1, 0.5, 0.9):
        with pytest.raises(InputError, match=r"damaged|cut short"):
            read_image(saved(IMAGES[name][: int(share * len(IMAGES[name]))]))


def spliced(data, at, new, old=0):
    return data[:at] + new + data[at + old :]


ODD_JPEGS = {
    "bytes between segments": spliced(JPEG, FRAME, b"abc"),
    "filling before a marker": spliced(JPEG, FRAME, b"\xff" * 5),
    "padding before the end": JPEG[:-2] + bytes(50) + END,
    "a video after the end": JPEG + b"ftypmp42\xff\xda" + bytes(99),
    "a second picture": JPEG + IMAGES["cmyk.jpg"],
    "a thumbnail": spliced(JPEG, 2, b"\xff\xe1" + struct.pack(">H", len(JPEG) + 2) + JPEG),
    "an unknown JFIF version": JPEG.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "a broken profile": spliced(JPEG, 2, b"\xff\xe2\0\x10ICC_PROFILE\0\7\1"),
    "broken EXIF": spliced(JPEG, 2, b"\xff\xe1\0\x12Exif\0\0II*\0\x08\0\0\0\xff\xff"),
    "zeros in the scan's header": spliced(JPEG, CODED - 3, bytes(3), 3),
}


@pytest.mark.parametrize("oddity", ODD_JPEGS)
def test_a_jpeg_with_a_harmless_oddity_is_read(saved, capfd, oddity):
    expected = np.array(PIL.Image.open(saved(JPEG)))
    np.testing.assert_array_equal(read_image(saved(ODD_JPEGS[oddity])).rgb, expected)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("oddity", [None, *ODD_JPEGS])
def test_a_jpeg_that_lacks_a_part_is_declined_whatever_else_is_odd(saved, capfd, oddity):
    data = ODD_JPEGS.get(oddity, JPEG)
    start = data.rindex(JPEG[CODED : CODED + 400]) + 40
    with pytest.raises(InputError, match="damaged JPEG data"):
        read_image(saved(spliced(data, start, b"", 360)))
    assert capfd.readouterr() == ("", "")


def test_a_jpeg_that_lacks_a_restart_is_declined(saved):
    with pytest.raises(InputError, match="damaged JPEG data"):
        read_image(saved(IMAGES["restarts.jpg"].replace(b"\xff\xd1", b"\xff\xd3")))


def test_damaged_jpeg_data_in_a_tiff_is_declined(saved):
    data = IMAGES["jpeg.tif"]
    with tifffile.TiffFile(saved(data)) as file:
        middle = file.pages.first.dataoffsets[0] + file.pages.first.databytecounts[0] // 2
    with pytest.raises(InputError, match="damaged JPEG data"):
        read_image(saved(spliced(data, middle, END, 2)))


def _sampled_4_1_0():
    """Few encoders write it, so this is a grey 4:1:1 picture, whose blocks fit either way."""
    options = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411
    data = specimens.by_opencv(np.full((32, 32, 3), 128, np.uint8), ".jpg", *options)
    luma, chroma = "001010", "0000"  # Huffman codes of a block without a difference
    bits = (8 * luma + 2 * chroma) * 2
    coded = int(bits, 2).to_bytes(len(bits) // 8, "big")
    header = data[: data.index(b"\xff\xda") + 14]
    return header.replace(b"\3\1\x41", b"\3\1\x42") + coded + END


@pytest.mark.parametrize(
    "data",
    [
        *(IMAGES[name] for name in IMAGES if name.endswith(".jpg")),
        by_pillow(RGB, "JPEG", "L"),
        _sampled_4_1_0(),
    ],
    ids=lambda data: f"{len(data)} bytes",
)
def test_every_kind_of_jpeg_has_the_pixels_that_opencv_finds(saved, data):
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    expected = cv2.imdecode(np.frombuffer(data, np.uint8), flags)[..., ::-1]
    np.testing.assert_array_equal(read_image(saved(data)).rgb, expected)


def test_threads_get_their_own_verdicts_and_leave_opencv_as_it_was(saved, capfd):
    def is_read(path):
        try:
            return read_image(path).rgb.shape == RGB.shape
        except InputError:
            return False

    contents = [JPEG, JPEG[:-200] + END, IMAGES["colour.bmp"], IMAGES["colour.bmp"][:-200]]
    paths = [saved(content, str(index)) for index, content in enumerate(contents)]
    before = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_WARNING)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(is_read, 100 * paths)) == 200 * [True, False]
    assert cv2.utils.logging.setLogLevel(before) == cv2.utils.logging.LOG_LEVEL_WARNING
    assert capfd.readouterr() == ("", "")


def test_the_text_of_a_png_is_not_unpacked(saved, caplog):
    text = png_chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(1 << 24)))
    np.testing.assert_array_equal(read_image(saved(spliced(PNG, 33, text))).rgb, RGB)
    assert not caplog.records  # libpng would say that it is too large


def png_of_size(side):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return spliced(PNG, 8, header, len(header))


def jpeg_of_size(side):
    return spliced(JPEG, FRAME + 5, struct.pack(">HH", side, side), 4)


def with_many_scans():
    data = IMAGES["progressive.jpg"]
    return data[:-2] + 200 * data[data.rindex(b"\xff\xda") : -2] + END


def tiff_with(saved, name, **tags):
    with tifffile.TiffFile(path := saved(IMAGES[name]), mode="r+") as file:
        for tag, value in tags.items():
            file.pages.first.tags[tag].overwrite(value, dtype="I")
    return path


def exr_of_size(side, channels):
    data = specimens.exr({f"{index}.Z": FLOATS[:1, :, 0] for index in range(channels)})
    window, huge = (struct.pack("<4i", 0, 0, *end) for end in ((39, 0), (side - 1, side - 1)))
    return data.replace(window, huge) + bytes(1 << 22)  # or the library finds it implausible


OVERSIZED_IMAGES = {
    "PNG over the limit": (png_of_size(100_000), "limit of 1,073,741,824 pixels"),
    "PNG over its data": (png_of_size(30_000), "too small for 30000x30000"),
    "JPEG over the limit": (jpeg_of_size(60_000), "limit of 1,073,741,824 pixels"),
    "JPEG over its data": (jpeg_of_size(30_000), "too small for 30000x30000"),
    "JPEG scans": (with_many_scans(), "210 JPEG scans"),
    "BMP": (spliced(IMAGES["colour.bmp"], 18, struct.pack("<ii", 10**5, 10**5), 8), "limit of"),
    "GIF": (spliced(by_pillow(RGB, "GIF"), 6, b"\xff\x7f" * 2, 4), "too small"),
    "HDR": (IMAGES["a.hdr"].replace(b"-Y 30 +X 40", b"-Y 99999 +X 99999"), "limit of"),
    # The library itself calls them damaged, if they exceed the machine's memory.
    "EXR": (exr_of_size(33_000, 1), "limit of 1,073,741,824 pixels|damaged"),
    "EXR channels": (exr_of_size(10_000, 43), "limit of 4,294,967,296 values|damaged"),
    "PFM": (b"Pf\n30000 30000\n-1\n" + bytes(99), "too small"),
    "NPY": (IMAGES["a.npy"].replace(b"(30, 40, 3), }    ", b"(30000, 30000), } "), "too small"),
    "DPT": (b"PIEH" + struct.pack("<ii", 10**6, 10**6), "damaged"),
    "JPEG 2000 in TIFF": (specimens.tiff(DEPTH, compression="jpeg2000"), "JPEG2000 compression"),
}


@pytest.mark.parametrize("case", OVERSIZED_IMAGES)
def test_an_image_that_claims_too_much(saved, case):
    data, message = OVERSIZED_IMAGES[case]
    with pytest.raises(InputError, match=message):
        read_depth(saved(data))


@pytest.mark.parametrize(
    ("name", "tags", "message"),
    [
        ("plain.tif", {"ImageWidth": 10**5, "ImageLength": 10**5}, "limit of"),
        ("lzw.tif", {"ImageLength": 10**6}, "cut short"),
        ("tiled.tif", {"TileWidth": 1 << 15, "TileLength": 1 << 15}, "far larger"),
        ("lzw.tif", {"StripOffsets": [8] * 4, "StripByteCounts": [2000] * 4}, "cut short"),
        ("plain.tif", {"SamplesPerPixel": 60_000}, "60000 MINISBLACK channels"),
    ],
)
def test_a_tiff_that_claims_too_much(saved, name, tags, message):
    with pytest.raises(InputError, match=message):
        read_image(tiff_with(saved, name, **tags))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pcd("ascii", b"1 2 3\n", "1 1 1 999999999", points=1), "values a point"),
        (pcd("ascii", b"1 2 3\n" * 20, "1 1 1 60000"), "3 numbers a line"),
        (pcd("binary", bytes(320), "1 1 1 60000"), "cut short"),
        (pcd("binary_compressed", struct.pack("<II", 9, 2**32 - 1) + bytes(9)), "size of its data"),
        (pcd("ascii", b"1 2 3 4\n" * 21), "does not have its 20 points"),
    ],
    ids=["count", "text", "binary", "compressed", "more rows"],
)
def test_a_pcd_whose_counts_are_wrong(saved, data, message):
    with pytest.raises(InputError, match=message):
        read_cloud(saved(data))


def _doubling_aliases():
    levels = [f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]" for i in range(60)]
    return "\n".join(["a0: &a0 [1]", *levels])


OVERSIZED_CAMERAS = {
    "a long word": ("cam0= 1\n" + "a" * 10**6, "found 1 numbers"),
    "many numbers": ("1 " * 10**6, "over 16 numbers"),
    "a long file": ("50 52 19.5 14" + " " * (1 << 24), "longer than the limit"),
    "a long number": ('{"K": [' + "9" * 10**5 + ", 1, 1, 1]}", "finite"),
    "doubling aliases": (_doubling_aliases(), "100,000 YAML values"),
    "a long row, often": (f"r: &r {[1] * 5000}\nc: [{'{K: [*r]}, ' * 5000}]", "YAML values"),
    "a long key, often": (f"k: &k {'a' * 10**6}\nc: [{'{*k : 1}, ' * 5000}]", "YAML values"),
    "an alias in itself": ("a: &a {b: *a}", "damaged YAML"),
    "deep YAML": ("a: " + "[" * 500 + "]" * 500, "nested deeper"),
    "deep JSON": ('{"a":' * 10**6, "recursion"),
    "a size of infinity": ("fx: 5\nfy: 5\ncx: 2\ncy: 1\nwidth: inf\nheight: 3", "not possible"),
}


@pytest.mark.parametrize("case", OVERSIZED_CAMERAS)
def test_a_camera_file_that_would_take_too_long(saved, case):
    text, message = OVERSIZED_CAMERAS[case]
    with pytest.raises(InputError, match=message):
        read_intrinsics(saved(text))
