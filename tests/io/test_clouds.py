import struct

import numpy as np
import pytest

from pointops import InputError
from pointops.io import encode_ply, read_cloud

XYZ = np.random.default_rng(0).integers(-999, 999, (50, 3)) / 8
RGB = np.random.default_rng(1).integers(256, size=(50, 3), dtype=np.uint8)
FORMS = {
    "a.ply": {},
    "text.ply": {"write_ascii": True},
    "a.pcd": {},
    "text.pcd": {"write_ascii": True},
    "packed.pcd": {"compressed": True},
}


@pytest.fixture(params=FORMS)
def saved(request, tmp_path):
    open3d = pytest.importorskip("open3d")
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(XYZ))
    cloud.colors = open3d.utility.Vector3dVector(RGB / 255)
    open3d.io.write_point_cloud(tmp_path / request.param, cloud, **FORMS[request.param])
    return tmp_path / request.param


def test_reads_what_open3d_writes(saved):
    if "text" in saved.name:
        saved.write_bytes(saved.read_bytes().replace(b"\n", b" \r\n"))
    cloud = read_cloud(saved)
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    np.testing.assert_array_equal(cloud.rgb, RGB)


def test_damage_gives_an_error_that_names_the_file(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    for length in rng.integers(len(whole) - 40, size=20):
        saved.write_bytes(whole[:length])
        with pytest.raises(InputError, match=saved.name):
            read_cloud(saved)
    saved.write_bytes(whole.replace(b" 50\n", b" 99999999999\n"))
    with pytest.raises(InputError, match="above the limit"):
        read_cloud(saved)
    saved.write_bytes(whole.replace(b" 50\n", b" 900000000\n"))
    with pytest.raises(InputError, match="too small"):
        read_cloud(saved)


def test_ply_keeps_float64_and_absent_points(tmp_path):
    xyz = np.where(XYZ > 100, np.nan, XYZ + 5e6 + 1e-4)
    (tmp_path / "a.ply").write_bytes(encode_ply(xyz, red_green_blue=RGB))
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ply").xyz, xyz)


@pytest.mark.parametrize(
    ("elements", "tail", "viewpoint"),
    [
        (
            "element face 2\nproperty list uchar int vertex_indices",
            b"\3" + bytes(12) + b"\4" + bytes(16) + b"\n",
            None,
        ),
        (
            "element face 0\nelement camera 1\n"
            + "\n".join(f"property uint8 view_p{x}" for x in "xyz"),
            b"\1\2\3",
            [1, 2, 3],
        ),
    ],
    ids=["mixed faces", "PCL"],
)
def test_ply_with_more_than_points(tmp_path, elements, tail, viewpoint):
    header = "ply\nformat binary_big_endian 1.0\ncomment caf\xe9\nelement vertex 50\n"
    header += "".join(f"property float32 {x}\n" for x in "xyz") + f"{elements}\nend_header\n"
    (tmp_path / "a.ply").write_bytes(header.encode("latin-1") + XYZ.astype(">f4").tobytes() + tail)
    cloud = read_cloud(tmp_path / "a.ply")
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    np.testing.assert_array_equal(cloud.viewpoint, viewpoint)


def test_the_format_of_a_ply_is_never_guessed(tmp_path):
    def read(word, rows="0.25 0.5 0.75 7\n"):
        header = f"ply\nformat {word} 1.0\nelement vertex 1\n"
        header += "".join(f"property float {x}\n" for x in "xyz") + "property uchar a\n"
        (tmp_path / "a.ply").write_text(f"{header}end_header\n{rows}")
        return read_cloud(tmp_path / "a.ply").xyz.tolist()

    assert read("ASCII") == [[0.25, 0.5, 0.75]]
    with pytest.raises(InputError, match="its format is not one of"):
        read("binary")
    with pytest.raises(InputError, match="do not fit in uint8"):
        read("ascii", "1 2 3 300\n")


def test_pcd_with_padding_and_descriptors(tmp_path):
    header = "FIELDS x _ y fpfh _ z\nSIZE 4 1 4 4 1 8\nTYPE F U F F U F\nCOUNT 1 3 1 2 0 1\n"
    header += "POINTS 1\nDATA "
    binary = b"binary\n" + struct.pack("<f3xfffd", 1, 2, 9, 9, 3)
    for data in (b"ascii\n1 0 0 0 2 9 9 3\n", binary):
        (tmp_path / "a.pcd").write_bytes(header.encode() + data)
        assert read_cloud(tmp_path / "a.pcd").xyz.tolist() == [[1, 2, 3]]


def test_pcd_with_colours_as_whole_numbers(tmp_path):
    header = "VERSION .5\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 1\n"
    (tmp_path / "a.pcd").write_text(f"{header}POINTS 1\nDATA ascii\n1 2 3 4.2108e+06\n")
    assert read_cloud(tmp_path / "a.pcd").rgb.tolist() == [[64, 64, 112]]


def test_headerless_rows_need_their_width(tmp_path):
    np.hstack([XYZ, RGB]).astype("<f4").tofile(path := tmp_path / "a.BIN")
    assert read_cloud(path, 6).rgb.tobytes() == RGB.tobytes()
    for columns, message in ((None, "--columns"), (7, "not rows of 7")):
        with pytest.raises(InputError, match=message):
            read_cloud(path, columns)


def test_real_files_read_as_in_open3d(data):
    open3d = pytest.importorskip("open3d")
    paths = [*data.glob("clouds/*.ply"), *data.glob("clouds/*.pcd")]
    assert len(paths) >= 5
    for path in paths:
        cloud, expected = read_cloud(path), open3d.io.read_point_cloud(path)
        np.testing.assert_allclose(cloud.xyz, expected.points, 1e-6)
        if expected.has_colors():
            np.testing.assert_allclose(cloud.rgb / 255, expected.colors)
