"""Meshes, splats and lidar come back whole, with only their colours changed."""

import base64
import json
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from pointops import InputError, io
from tests import shapes
from tests.examples import exit_of

laspy, trimesh = pytest.importorskip("laspy"), pytest.importorskip("trimesh")
SIDE = 96
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cube():
    """Six quads of one paint, each a chart with its own brightness, on a black ground."""
    xyz, uv, texture = [], [], np.zeros((SIDE, SIDE, 3), np.uint8)
    for face in range(6):
        axis, side = face % 3, face // 3
        quad = np.c_[np.full(4, side), CORNERS if side else CORNERS[::-1]]
        xyz.append(np.roll(quad, axis, 1))
        left, top = 32 * axis + 3, 48 * side + 3
        texture[top : top + 40, left : left + 26] = np.array([200, 180, 160]) - 20 * face
        uv.append((CORNERS * [26, 40] + [left, top]) / SIDE)
    return np.vstack(xyz).astype("f4"), np.vstack(uv).astype("f4"), texture


def write_obj(options="", name="My Photo.png"):
    xyz, uv, texture = cube()
    Path("maps").mkdir()
    Path("maps/My Photo.png").write_bytes(io.encode_png(texture))
    Path("maps/bumps.png").write_bytes(io.encode_png(texture[::-1]))
    Path("cube.mtl").write_text(
        f"newmtl a\nNs 12\nmap_Kd {options} maps\\{name}\nbump maps/bumps.png\n"
    )
    lines = ["# scanned", "mtllib cube.mtl", "usemtl a"]
    for quad in range(6):  # with negative indices, as streaming writers have them
        lines += [f"v {x} {y} {z}" for x, y, z in xyz[4 * quad : 4 * quad + 4]]
        lines += [f"vt {u} {1 - v}" for u, v in uv[4 * quad : 4 * quad + 4]]
        lines += [f"g side{quad}", "f -4/-4 -3/-3 -2/-2 -1/-1"]
    Path("cube.obj").write_text("\r\n".join(lines))
    return texture


def gltf(more_node=()):
    xyz, uv, texture = cube()
    faces = (4 * np.arange(6)[:, None] + [0, 1, 2, 0, 2, 3]).astype("u2")
    pieces = [np.hstack([xyz, uv]).tobytes(), faces.tobytes(), io.encode_png(texture)]
    starts = np.cumsum([0, *map(len, pieces)]).tolist()
    views = [
        {"buffer": 0, "byteOffset": a, "byteLength": len(x)}
        for a, x in zip(starts, pieces, strict=False)
    ]
    views[0]["byteStride"] = 20
    floats = {"bufferView": 0, "componentType": 5126, "count": 24}
    document = {
        "asset": {"version": "2.0"},
        "extras": {"kept": True},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"children": [1], "translation": [5, 0, 0]}, {"mesh": 0, **dict(more_node)}],
        "meshes": [
            {
                "primitives": [
                    {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
                ]
            }
        ],
        "materials": [
            {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}, "metallicFactor": 0.25}}
        ],
        "textures": [{"source": 0}],
        "images": [{"bufferView": 2, "mimeType": "image/png"}],
        "accessors": [
            floats | {"type": "VEC3", "min": [0, 0, 0], "max": [1, 1, 1]},
            floats | {"type": "VEC2", "byteOffset": 12},
            {"bufferView": 1, "componentType": 5123, "count": 36, "type": "SCALAR"},
        ],
        "bufferViews": views,
        "buffers": [{"byteLength": starts[-1]}],
    }
    return document, b"".join(pieces), texture


def write_gltf(name, document, data):
    if name.endswith("glb"):
        text = json.dumps(document).encode()
        text, data = text + b" " * (-len(text) % 4), data + bytes(-len(data) % 4)
        chunks = (
            struct.pack("<I4s", len(text), b"JSON")
            + text
            + struct.pack("<I4s", len(data), b"BIN\0")
            + data
        )
        Path(name).write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
        return
    Path("the data.bin").write_bytes(data)
    is_inline = name.startswith("inline")
    uri = f"data:;base64,{base64.b64encode(data).decode()}" if is_inline else "the%20data.bin"
    document["buffers"][0].setdefault("uri", uri)
    Path(name).write_text(json.dumps(document))


def assert_delit(baked, texture):
    """The sides become more alike, and the texels around a chart continue it."""
    assert baked.shape == texture.shape
    is_shown = texture.any(2)
    before, after = (np.log(x[is_shown].mean(1)).std() for x in (texture, baked))
    assert after < 0.5 * before
    assert np.abs(baked[2, 3:29].astype(int) - baked[3, 3:29]).max() <= 1


def test_an_obj_keeps_all_but_its_colour_map(capsys):
    texture = write_obj("-bm 1 -clamp on", "my photo.PNG")
    assert exit_of("decompose cube.obj --out out") == 0
    assert "mesh of 12 triangles" in capsys.readouterr().out
    expected = Path("cube.obj").read_text().replace("cube.mtl", "albedo.mtl")
    assert Path("out/albedo.obj").read_text() == expected
    assert "Ns 12\nmap_Kd -bm 1 -clamp on albedo_0.png" in Path("out/albedo.mtl").read_text()
    assert Path("out/albedo_1.png").read_bytes() == Path("maps/bumps.png").read_bytes()
    assert_delit(io.read_image("out/albedo_0.png").rgb, texture)
    assert io.read_scan("out/shading.obj").rgb.std() > 0.05

    assert exit_of("decompose cube.obj --out out") == 0
    Path("maps/My Photo.png").write_bytes(io.encode_png(texture // 2))
    assert "another input" in exit_of("decompose cube.obj --out out")
    assert exit_of("relight cube.obj --direction 0,0,1 --out lit/top.obj") == 0
    assert {x.name for x in Path("lit").iterdir()} == {
        "top.obj",
        "top.mtl",
        "top_0.png",
        "top_1.png",
    }


def test_texels_lie_on_the_mesh_and_come_back_unchanged():
    texture = write_obj()
    scan = io.read_scan("cube.obj")
    assert len(scan.xyz) == texture.any(2).sum()
    np.testing.assert_allclose(((scan.xyz - 0.5) * scan.normals).sum(1), 0.5, atol=1e-5)
    scan.save("same.obj", scan.rgb)
    is_shown = texture.any(2)
    np.testing.assert_array_equal(io.read_image("same_0.png").rgb[is_shown], texture[is_shown])


def test_a_texture_that_repeats_gets_its_mean_change():
    Path("a.png").write_bytes(io.encode_png(np.full((64, 64, 3), 128, np.uint8)))
    Path("a.mtl").write_text("newmtl a\nmap_Kd -s 900 900 a.png")
    corners = "".join(f"v {x} {y} 0\nvt {x} {y}\n" for x, y in CORNERS)
    Path("a.obj").write_text(f"mtllib a.mtl\n{corners}f 1/1 2/2 3/3 4/4")
    scan = io.read_scan("a.obj")
    assert len(scan.xyz) < 2.2e6
    scan.save("b.obj", scan.rgb * 2 * scan.xyz[:, :1])
    assert np.abs(io.read_image("b_0.png").rgb.astype(int) - 128).max() <= 1


@pytest.mark.parametrize("name", ["cube.glb", "cube.gltf", "inline.gltf"])
def test_gltf_keeps_its_document(name, capsys):
    document, data, texture = gltf({"scale": [-2, 1, 1], "rotation": [0, 0.6, 0, 0.8]})
    write_gltf("plain.glb", document, data)
    write_gltf(name, document, data)
    scan, [given] = io.read_scan(name), trimesh.load_scene("plain.glb").dump()
    np.testing.assert_allclose([scan.xyz.min(0), scan.xyz.max(0)], given.bounds, atol=0.06)
    assert ((scan.xyz - scan.xyz.mean(0)) * scan.normals).sum(1).min() > 0.49
    assert exit_of(f"decompose {name} --out out") == 0
    assert "+y (the format's)" in capsys.readouterr().out
    path = Path("out/albedo").with_suffix(Path(name).suffix)
    [mesh] = trimesh.load_scene(path).dump()
    np.testing.assert_array_equal(mesh.vertices, given.vertices)
    np.testing.assert_array_equal(mesh.visual.uv, given.visual.uv)
    assert_delit(np.array(mesh.visual.material.baseColorTexture), texture)
    text = path.read_bytes()
    written, _ = json.JSONDecoder().raw_decode(text[20 * name.endswith("glb") :].decode("latin-1"))
    assert all(
        written[key] == document[key] for key in document.keys() - {"buffers", "bufferViews"}
    )


@pytest.mark.parametrize("suffix", ["glb", "obj", "ply"])
def test_vertex_colours_of_a_mesh(suffix):
    mesh = trimesh.creation.icosphere(4)
    light = 150 + 90 * mesh.vertices[:, 1:2]
    mesh.visual.vertex_colors = (light * [1, 0.9, 0.8]).astype("u1")
    mesh.export(f"ball.{suffix}")
    assert exit_of(f"decompose ball.{suffix} --out out") == 0
    found = trimesh.load_mesh(f"out/albedo.{suffix}", process=False)
    np.testing.assert_array_equal(found.faces, mesh.faces)
    np.testing.assert_allclose(found.vertices, mesh.vertices, atol=1e-6)
    before, after = (
        np.log(x.visual.vertex_colors[:, 0].astype(float)).std() for x in (mesh, found)
    )
    assert after < 0.5 * before


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_a_ply_keeps_polygons_and_every_other_property(encoding):
    xyz, _, _ = cube()
    fields = [
        ("x", ">f8"),
        ("y", ">f8"),
        ("z", ">f8"),
        ("label", ">i2"),
        *((c, "u1") for c in ("red", "green", "blue")),
    ]
    rows = np.array(
        [(*(x + 0.1), -i, 200, 9 * i, 50) for i, x in enumerate(xyz.astype(float))], fields
    )
    polygons = [[0, 1, 2], *([*range(4 * quad, 4 * quad + 4)] for quad in range(1, 6))]
    header = f"ply\nformat {encoding} 1.0\ncomment mine\nelement face 6\nproperty uchar flag\n"
    header += "property list uchar int vertex_indices\nelement vertex 24\n"
    header += "".join(f"property double {x}\n" for x in "xyz") + "property short label\n"
    header += "".join(f"property uchar {x}\n" for x in ("red", "green", "blue"))
    tail = "element note 1\nproperty uchar value\nend_header\n"
    faces = b"".join(struct.pack(f">BB{len(x)}i", 7, len(x), *x) for x in polygons)
    vertices, note = rows.tobytes(), b"\x2a"
    if encoding == "ascii":
        faces = "".join(f"7 {len(x)} {' '.join(map(str, x))}\n" for x in polygons).encode()
        vertices, note = (
            "".join(" ".join(map(str, x)) + "\n" for x in rows.tolist()).encode(),
            b"42\n",
        )
    Path("a.ply").write_bytes((header + tail).encode() + faces + vertices + note)
    for command, out in (
        ("decompose a.ply --out .", "albedo.ply"),
        ("normals a.ply --out n.ply", "n.ply"),
    ):
        assert exit_of(command) == 0
        content = Path(out).read_bytes()
        assert content.startswith(header.encode()) and content.endswith(note)
        assert tail.encode() + faces in content
        with open(out, "rb") as file:
            found = io.ply.read(file, False).tables["vertex"]
        assert found[["x", "y", "z", "label"]].tolist() == rows[["x", "y", "z", "label"]].tolist()
        assert found["nx"][12:16].tolist() == [1] * 4


def test_splats_get_a_new_base_colour_and_lose_their_gloss():
    xyz, normals = shapes.torus(5000)
    srgb = shapes.painted(xyz, normals)[:, 3:] ** (1 / 2.2)
    normals_up = normals * np.sign(normals[:, 2:])  # a splat's axis has either sign
    turn = np.c_[1 + normals_up[:, 2], -normals_up[:, 1], normals_up[:, 0], 0 * xyz[:, 0]]
    names = [
        "x",
        "y",
        "z",
        "nx",
        "ny",
        "nz",
        *(f"f_dc_{i}" for i in range(3)),
        "f_rest_0",
        "opacity",
    ]
    names += [*(f"scale_{i}" for i in range(3)), *(f"rot_{i}" for i in range(4))]
    table = np.c_[
        xyz, 0 * xyz, (srgb - 0.5) / 0.282095, xyz[:, :2], np.tile([-3, -3, -6], (5000, 1)), turn
    ].astype("<f4")
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 5000\n"
    header += "".join(f"property float {name}\n" for name in names) + "end_header\n"
    Path("a.ply").write_bytes(header.encode() + table.tobytes())
    assert (
        exit_of("decompose a.ply --out out")
        == exit_of("decompose a.ply --format npy --out out")
        == 0
    )
    np.testing.assert_allclose(np.load("out/normals.npy"), normals, atol=1e-4)
    found = np.frombuffer(
        Path("out/albedo.ply").read_bytes().removeprefix(header.encode()), "<f4"
    ).reshape(table.shape)
    np.testing.assert_array_equal(
        np.delete(found, range(6, 10), 1), np.delete(table, range(6, 10), 1)
    )
    assert not found[:, 9].any()
    linear = (0.5 + 0.282095 * found[:, 6:9]) ** 2.2
    assert np.corrcoef(linear.ravel(), np.load("out/albedo.npy").ravel())[0, 1] > 0.99


@pytest.mark.parametrize(("suffix", "full"), [("las", 65535), ("laz", 255)])
def test_lidar_keeps_its_attributes_and_coordinate_system(suffix, full):
    xyz, normals = shapes.hills(4000)
    given = laspy.create(point_format=7, file_version="1.4")
    given.header.offsets = offsets = np.array([5e5, 5e6, 0])
    given.add_extra_dim(laspy.ExtraBytesParams("mine", "f4"))
    given.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["mine"]'))
    given.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 7, record_data=b"kept")])
    given.xyz, given.mine, given.classification = xyz + offsets, xyz[:, 0], np.arange(4000) % 9
    given.red, given.green, given.blue = (full * shapes.painted(xyz / 9, normals)[:, 3:].T).astype(
        "u2"
    )
    given.write(f"a.{suffix}")
    assert exit_of(f"decompose a.{suffix} --out out") == 0
    found = laspy.read(f"out/albedo.{suffix}")
    for name in given.point_format.dimension_names:
        assert np.array_equal(found[name], given[name]) != (name in ("red", "green", "blue"))
    assert full / 2 < found.red.max() <= full
    assert found.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["mine"]'
    assert found.evlrs[0].record_data == b"kept"


def test_a_pcd_keeps_its_fields():
    rows = "".join(f"{x} {y} 1 {x + y} {0xFF804020 + x}\n" for x in range(9) for y in range(9))
    header = (
        "FIELDS x y z label rgba\nSIZE 4 4 4 2 4\nTYPE F F F U U\nWIDTH 9\nHEIGHT 9\nPOINTS 81\n"
    )
    Path("a.pcd").write_text(f"{header}DATA ascii\n{rows}")
    assert exit_of("decompose a.pcd --out out") == 0
    data = Path("out/albedo.pcd").read_bytes().removeprefix(f"{header}DATA binary\n".encode())
    found = np.frombuffer(data, "3f4,u2,4u1")
    assert (found["f1"] == found["f0"][:, :2].sum(1)).all() and (found["f2"][:, 3] == 255).all()
    np.testing.assert_allclose(found["f2"][:, 2::-1], io.read_cloud("out/albedo.ply").rgb, atol=1)


def test_a_folder_run_leaves_out_a_meshs_own_files():
    document, data, _ = gltf()
    write_gltf("cube.gltf", document, data)
    assert exit_of("decompose . --out out") == 0
    assert [path.name for path in Path("out").iterdir()] == ["cube"]


def test_a_mesh_cannot_have_other_files_copied_into_its_result(tmp_path, monkeypatch):
    Path("secret.txt").write_text("private")
    Path("in").mkdir()
    monkeypatch.chdir("in")
    write_obj()
    with open("cube.mtl", "a") as file:
        file.write(f"map_Ks ../secret.txt\nmap_d {tmp_path}/secret.txt\n")
    assert exit_of("decompose cube.obj --out out") == 0
    assert not any(b"private" in path.read_bytes() for path in Path("out").iterdir())
    document, data, _ = gltf()
    document["buffers"][0]["uri"] = "../secret.txt"
    write_gltf("a.gltf", document, data)
    assert "not in its folder" in exit_of("decompose a.gltf --out other")


@pytest.mark.parametrize("name", ["a.e57", "a.xyz", "a.stl", "a.fbx", "a.spz"])
def test_other_formats_are_unsupported_and_not_damaged(name):
    Path(name).write_text("1 2 3\n")
    assert "is unsupported" in exit_of(f"decompose {name} --out out")


def test_what_a_mesh_lacks_is_named():
    document, data, _ = gltf()
    write_gltf("a.glb", document | {"extensionsRequired": ["KHR_draco_mesh_compression"]}, data)
    assert "KHR_draco_mesh_compression is unsupported" in exit_of("decompose a.glb --out out")
    write_obj(name="gone.png")
    assert "gone.png" in exit_of("decompose cube.obj --out out")


@pytest.mark.parametrize("name", ["cube.obj", "cube.mtl", "a.glb", "a.las", "a.laz", "a.ply"])
def test_damaged_files_are_read_or_declined(name, capfd):
    write_obj()
    write_gltf("a.glb", *gltf()[:2])
    trimesh.creation.icosphere(1).export("a.ply")
    lidar = laspy.create(point_format=3)
    lidar.xyz, lidar.red = shapes.hills(50)[0], np.arange(50)
    lidar.write("a.las")
    lidar.write("a.laz")
    rng, content, declined = np.random.default_rng(0), Path(name).read_bytes(), 0
    for _ in range(150):
        changed = np.frombuffer(content, "u1").copy()
        changed[rng.integers(len(changed), size=2)] = rng.choice([*b"019-./ \n\xff"], 2)
        Path(name).write_bytes(changed[: rng.choice([len(changed), rng.integers(len(changed))])])
        try:
            scan = io.read_scan(name.replace("mtl", "obj"))
            if scan.encode:
                scan.save(f"copy{scan.path.suffix}", np.zeros(scan.xyz.shape))
        except InputError:
            declined += 1
    assert declined and capfd.readouterr() == ("", "")


def test_the_scanned_bottle(data):
    assert exit_of(f"decompose {data}/scans/mustard_bottle/textured.obj --out out") == 0
    given = cv2.imread(f"{data}/scans/mustard_bottle/texture_map.png")
    assert cv2.imread("out/albedo_0.png").shape == given.shape
