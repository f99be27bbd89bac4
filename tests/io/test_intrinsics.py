import struct

import numpy as np
import pytest

from pointops import InputError
from pointops.io import read_intrinsics
from tests.examples import CAMERA

ROWS = "50, 0, 19.5, 0, 52., 14, 0, 0, 1"
FORMS = [
    "50 0 19.5\n0 52 14\n0 0 1",
    "50, 0, 19.5\n0, 52, 14\n0, 0, 1\n\n",
    "[[5e1 0. 19.5]\n [0. 52. 14.]\n [0. 0. 1.]]",
    "50\t52\t19.5\t14",
    "50 0 19.5 0\n0 52 14 0\n0 0 1 0\n0 0 0 1",
    '{\n\t"width": 40, "height": 30,\n\t"intrinsic_matrix": [50, 0, 0, 0, 52, 0, 19.5, 14, 1]}',
    '{"color": {"fx": 50, "fy": 52, "ppx": 19.5, "ppy": 14}, "source": "file://a#b"}',
    '{"K": [[50, 0, 19.5], [0, 52, 14], [0, 0, 1]]}',
    f"%YAML:1.0\n---\nK: !!opencv-matrix\n   rows: 3\n   data: [ {ROWS} ]",
    f"image_width: 40\nimage_height: 30\ncamera_matrix:\n  data: [{ROWS}]",
    "%YAML:1.0\nCamera.fx: 50\nCamera.fy:52\nCamera.cx: 19.5 # pixels\nCamera.cy: 14",
    "cam0=[50 0 19.5; 0 52 14; 0 0 1]\ncam1=[50 0 29.5; 0 52 14; 0 0 1]\nwidth=40\nheight=30",
]


@pytest.fixture
def read(tmp_path):
    def read(content, shape=(30, 40)):
        (tmp_path / "camera").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_intrinsics(tmp_path / "camera", shape)

    return read


@pytest.mark.parametrize("text", FORMS)
def test_as_people_save_them(read, text):
    np.testing.assert_array_equal(read(text), CAMERA)
    np.testing.assert_array_equal(
        read("\ufeff# a: camera\r\n" + text.replace("\n", "\r\n")), CAMERA
    )


def test_sintel(read):
    content = b"PIEH" + struct.pack("<21d", *CAMERA.flatten().tolist(), *[0] * 12)
    np.testing.assert_array_equal(read(content), CAMERA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found 0 numbers"),
        ("50,0 52,0 19,5 14,0", "decimal marks"),
        ("50 0 0 0 52 0 19.5 14 1", "transposed"),
        ("500 500 320 240", "another size"),
        ("33 33 13 9.5", "another size"),
        ("{fx: 50", "property name"),
        ("fx: 50\nfy: 52\ncx: 19.5\ncy: 14\nwidth: 42\nheight: 30", "for 42x30 images"),
        ("fx: a\nfy: 52\ncx: 19.5\ncy: 14", "found 'a'"),
        (f"a: {{K: [{ROWS}]}}\nb: {{K: [9, 9, 20, 15]}}", "2 different cameras"),
        ("a: !!python/object/apply:os.getcwd []", "neither"),
        ("50 52 19.5 14".encode("utf-16"), "UTF-8"),
    ],
)
def test_declined_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "fx", "cy"),
    [
        ("open3d_camera.json", 415.692, 239.5),
        ("open3d_camera_trajectory.json", 935.307, 539.5),
        ("opencv_azure_calib_color.yml", 1960.88, 1556.17),
        ("opencv_azure_calib_ir.yml", 503.584, 504.217),
        ("orbslam2_TUM1.yaml", 517.306, 255.314),
        ("ros_camera_info.yaml", 1168.68, 252.247),
    ],
)
def test_real_files(data, name, fx, cy):
    matrix = read_intrinsics(data / "intrinsics" / name)
    assert (matrix[0, 0], matrix[1, 2]) == pytest.approx((fx, cy), abs=0.01)
