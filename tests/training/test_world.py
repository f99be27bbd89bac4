import functools
import io
import zipfile
from operator import gt, lt

import cv2
import numpy as np
import pytest
import torch

from pointops import InputError, encode_srgb
from pointops.models.data import darkroom, world
from pointops.models.data.darkroom import views as stored
from pointops.models.data.darkroom.zooming import Window, zoomed
from pointops.models.data.world import sampling
from pointops.models.data.world.lights import Bulb, Lamps, Opening, Sky, Sun
from pointops.models.data.world.scenery.library import open_library
from pointops.models.data.world.scenery.materials import Material, pictured
from pointops.models.data.world.scenery.parts import (
    Place,
    Viewpoint,
    ball,
    bounds,
    box,
    heading,
    hidden,
    sheet,
)
from pointops.models.data.world.tracing import trace_scene

UP = np.array([0.0, 1, 0])
WHITE_SKY = np.ones((16, 32, 3), np.float32)
GREY = Material(np.full(3, 0.5, np.float32))


def floor(material=GREY):
    return sheet([-50, 0, -50], [100, 0, 0], [0, 0, 100], material)


def traced(parts, lights, eye=(0, 2, 1), target=(0, 0, 0), size=(36, 48)):
    """A view, its lights' absolute shading, and its points in the scene's frame."""
    viewpoint = Viewpoint(np.array(eye, float), np.array(target, float), 1)
    scene = Place(parts, lights, lambda _: viewpoint, np.zeros(3), 0.2)
    (view,) = trace_scene(scene, *size, 1, False, np.random.default_rng(0))
    shading = view.shading * view.strengths[:, None, None, None]
    return view, shading, in_world(view) * [1, -1, -1]


def in_world(view):
    return view.positions(view.depth) @ view.pose[:3, :3].T + view.pose[:3, 3]


def perfect(view):
    return darkroom.Look(np.full((len(view.sources), 3), 0.2, np.float32))


@functools.cache
def room_views(nearby):
    return world.trace(3, 48, 64, kind="room", views=3, nearby=nearby)


def test_directions_keep_their_angle_to_any_axis():
    rng = np.random.default_rng(0)
    axes = sampling.normalized(np.c_[rng.normal(size=(3, 500)), np.eye(3), -np.eye(3)])
    cosines, turns = rng.random((2, 506))
    directions = sampling.around(axes, cosines, turns)
    np.testing.assert_allclose(sampling.inner(directions, axes), cosines, atol=1e-6)
    np.testing.assert_allclose(sampling.inner(directions, directions), 1, atol=1e-6)


def test_a_plane_gets_the_light_that_theory_gives_it():
    bulb = Bulb(np.array([0.3, 1.5, 0]), np.full(3, 0.01), -UP)
    lights = [Sun(heading(1, 0.6), 0.005), Sky(WHITE_SKY), Lamps((bulb,))]
    _, (sun, sky, lamp), points = traced([floor()], lights)
    distance = np.linalg.norm(points - bulb.center, axis=-1)
    np.testing.assert_allclose(sun, np.sin(0.6), rtol=0.04)
    np.testing.assert_allclose(sky, 1, rtol=0.04)
    assert np.abs(lamp[..., 1] * distance**3 / 1.5 - 1).mean() < 0.02


@pytest.mark.parametrize("albedo", [(0.2, 0.4, 0.6), (0.8, 0.8, 0.8)])
def test_a_closed_sphere_multiplies_light_by_the_series_of_its_bounces(albedo):
    walls = ball([0, 0, 0], 2, Material(np.array(albedo, np.float32)))
    lamp = Lamps((Bulb(np.zeros(3), np.full(3, 0.01), UP),))
    _, (shading,), _ = traced([walls], [lamp], eye=(0, 0, 1), target=(0, 0, -2))
    np.testing.assert_allclose(shading.mean((0, 1)), 0.25 / (1 - np.array(albedo)), rtol=0.05)


def test_the_sky_through_a_window_is_the_sky_through_a_hole():
    black = Material(np.zeros(3, np.float32))
    pieces = [((-9, 0), (-1, 9)), ((1, 0), (9, 9)), ((-1, 0), (1, 0.5)), ((-1, 2), (1, 9))]
    parts = [box([*low, -1.01], [*high, -1], black) for low, high in pieces]
    parts += [box([x, 0, -1], [x + 0.1, 9, 9], black) for x in (-9, 8.9)]
    parts += [box([-9, y, -1.01], [9, y + 0.1, 9], black) for y in (-0.1, 8.9)]
    parts.append(box([-9, 0, 8.9], [9, 9, 9], black))
    window = Opening(np.array([-1, 0.5, -1.01]), np.array([2.0, 0, 0]), 1.5 * UP)
    lights = [Sky(WHITE_SKY, (window,)), Sky(WHITE_SKY)]
    view, *_ = traced(parts, lights, eye=(0, 1, 0.1))
    assert view.strengths[0] == pytest.approx(view.strengths[1], rel=0.05)
    assert view.strengths[0] > 0.03


def test_a_hidden_thing_is_seen_only_by_its_shadow():
    black = Material(np.zeros(3, np.float32))
    roof = hidden([box([-9, 1, -9], [0, 1.1, 9], black)])
    view, (shading,), points = traced([*roof, floor()], [Sun(UP, 0.005)])
    assert np.abs(points[..., 1]).max() < 1e-4
    assert shading[points[..., 0] < -0.1].max() < 0.02
    assert shading[points[..., 0] > 0.1].min() > 0.95
    assert view.mask.all()


def test_a_mirror_shows_the_sky_and_has_no_labels():
    mirror = Material(np.full(3, 0.8, np.float32), is_metal=True, roughness=0.02)
    view, *_ = traced([floor(mirror)], [Sky(WHITE_SKY)])
    assert stored.decode_glow(view.glow[0]).mean() * view.strengths[0] == pytest.approx(0.8, 0.05)
    assert not view.mask.any()
    assert darkroom.develop(view, np.random.default_rng(0)).image.any()


def test_paint_leaves_no_trace_in_the_shading():
    checks = np.indices((8, 8)).sum(0).repeat(8, 0).repeat(8, 1) % 2
    paint = pictured(np.dstack([0.05 + 0.8 * checks] * 3), 4)
    view, (shading,), _ = traced([floor(paint)], [Sun(UP, 0.005)])
    albedo = stored.decode_albedo(view.albedo)
    assert albedo.min() < 0.06 and albedo.max() > 0.84
    assert ((albedo > 0.2) & (albedo < 0.7)).mean() > 0.05  # edges are anti-aliased
    assert shading.std() < 0.01


@pytest.mark.parametrize("kind", world.KINDS)
def test_every_kind_is_made_without_assets_and_depends_only_on_its_seed(kind):
    (view,), (again,), (other,) = (world.trace(seed, 24, 32, kind=kind) for seed in (1, 1, 2))
    for field, repeated in zip(view, again, strict=True):
        np.testing.assert_array_equal(field, repeated)
    assert not np.array_equal(view.depth, other.depth)
    assert view.mask.mean() > 0.05
    rng = np.random.default_rng(0)
    for _ in range(10):
        photo = darkroom.develop(view, rng)
        assert all(np.isfinite(field).all() for field in photo)
        assert 15 < photo.image[photo.mask].mean() < 240
        assert photo.albedo.dtype == photo.shading.dtype == photo.light.dtype == np.float32


def test_a_perfect_camera_records_albedo_times_shading_plus_glow():
    view = room_views(False)[0]
    for blur in (0, 0.8):
        photo = darkroom.develop(view, np.random.default_rng(0), perfect(view)._replace(blur=blur))
        radiance = torch.from_numpy(photo.albedo * photo.shading + photo.glow)
        expected = 255 * encode_srgb(radiance.clamp(max=1)).numpy()
        assert np.abs(photo.image - expected).max() < 0.75
        assert photo.glow[photo.mask].max() > 0.005


def test_photos_of_a_view_differ_in_light_and_not_in_albedo():
    view, rng = room_views(False)[0], np.random.default_rng(0)
    looks = [darkroom.random_look(view, rng)._replace(blur=0) for _ in range(12)]
    first, *others = (darkroom.develop(view, rng, look) for look in looks)
    assert all(np.array_equal(first.albedo, other.albedo) for other in others)
    ratios = [other.shading[view.mask] / first.shading[view.mask] for other in others]
    assert np.median(np.log(ratios).std(1)) > 0.1


def test_the_first_view_does_not_move_when_more_are_asked_for():
    (alone,) = world.trace(3, 48, 64, kind="room")
    for nearby in (False, True):
        np.testing.assert_array_equal(room_views(nearby)[0].albedo, alone.albedo)


def test_the_light_label_points_at_the_strongest_light():
    bulb = Bulb(np.array([0.5, 1, 0]), np.full(3, 0.01), UP)
    sun = Sun(heading(1, 0.6), 0.005)
    view, _, points = traced([floor()], [sun, Lamps((bulb,))])
    to_bulb = bulb.center - points
    expected = sun.direction, to_bulb / np.linalg.norm(to_bulb, axis=-1, keepdims=True)
    for weights, direction in zip(np.eye(2, dtype=np.float32), expected, strict=True):
        look = darkroom.Look(weights[:, None].repeat(3, 1))
        light = darkroom.develop(view, np.random.default_rng(0), look).light
        assert np.abs(light @ view.pose[:3, :3].T * [1, -1, -1] - direction).max() < 1e-4


def test_views_agree_through_their_poses_also_when_repainted():
    views = world.trace(3, 96, 128, kind="room", views=3, nearby=True)
    repainted = darkroom.repaint(views, np.random.default_rng(0))
    assert np.abs(repainted[0].albedo.astype(int) - views[0].albedo).mean() > 2
    for first, second, _ in (views, repainted):
        in_second = (in_world(first) - second.pose[:3, 3]) @ second.pose[:3, :3]
        u, v, z = np.moveaxis(in_second @ second.intrinsics.T, -1, 0).astype(np.float32)
        is_shared = first.mask & (np.abs(u / z - 63.5) < 63) & (np.abs(v / z - 47.5) < 47)
        assert is_shared.mean() > 0.5 and np.abs(first.pose - second.pose).max() > 0.01
        for layer, tolerance in (
            (lambda view: view.depth, 0.002),
            (lambda view: stored.decode_albedo(view.albedo), 0.03),
            (lambda view: view.shading.astype(np.float32).sum(0), 0.05),
        ):
            own = z if layer(first) is first.depth else layer(first)
            other = cv2.remap(layer(second), u / z, v / z, cv2.INTER_LINEAR)
            assert np.median(np.abs(other[is_shared] / own[is_shared] - 1)) < tolerance


def test_a_fused_room_stands_on_one_floor_at_any_heading():
    views = room_views(False)
    (straight, _, _), (turned, normals, photo) = (
        darkroom.fuse(views, np.random.default_rng(0), sensors=0, heading=angle)
        for angle in (0, np.pi / 2)
    )
    assert photo.image.shape == turned.shape and len(turned) == 3 * len(views[0].depth)
    x, y, z = np.moveaxis(straight, 2, 0)
    np.testing.assert_allclose(turned, np.dstack([z, y, -x]), atol=1e-4)
    on_floor = np.abs(y) < 1e-3
    assert np.nanmax(y) < 1e-3 and on_floor.reshape(3, -1).any(1).sum() > 1
    np.testing.assert_allclose(np.median(normals[on_floor], 0), [0, -1, 0], atol=0.02)


def test_a_zoomed_view_shows_the_same_points():
    view = room_views(False)[0]
    height, width = view.depth.shape
    window = Window(slice(2, height // 2), slice(width // 3, width), (21, 31))
    small = zoomed(view, window)
    found, expected = small.positions(small.depth), window.picked(view.positions(view.depth))
    pixel = small.depth / view.intrinsics[0, 0]
    assert (np.abs(found - expected).max(2) <= 0.51 * pixel).all()


def test_new_lights_keep_the_albedo_and_a_flash_fades_with_distance():
    view = room_views(False)[0]
    varied = [darkroom.vary_lights(view, np.random.default_rng(seed)) for seed in range(30)]
    assert all(x.albedo is view.albedo and (x.shading >= 0).all() for x in varied)
    assert sum((x.shading < 0.5 * view.shading).mean() > 0.005 for x in varied) > 10
    flashed = [x for x in varied if (x.places != view.places).any()]
    facing = view.mask & (stored.decode_normals(view.normals)[..., 2] < -0.5)
    near, far = (facing & side(view.depth, np.median(view.depth[facing])) for side in (lt, gt))
    flashes = [x.shading[(x.places != view.places).any(1)][0] for x in flashed]
    assert np.median([flash[near].mean() / flash[far].mean() for flash in flashes]) > 1.2


def test_a_view_survives_its_cache():
    view, file = room_views(False)[0], io.BytesIO()
    np.savez(file, **view._asdict())
    assert file.tell() < 56 * view.depth.size + 12_000
    file.seek(0)
    views = view, darkroom.View(**np.load(file))
    first, second = (darkroom.develop(one, np.random.default_rng(0)) for one in views)
    np.testing.assert_array_equal(first.image, second.image)


def test_furniture_has_the_size_and_colours_of_its_library(tmp_path):
    entry = {"name": "Sofa", "category": "Living room", "model": "/sofa/sofa.obj"}
    entry |= {"width": 200, "height": 80, "depth": 90}
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n"
    faces = "usemtl red\nf 1 2 3\nf 1 2 4\nusemtl glass\nf 2 3 4\n"
    with zipfile.ZipFile(tmp_path / "home.sh3f", "w") as archive:
        lines = [f"{key}#1={value}\r\n" for key, value in entry.items()]
        archive.writestr("PluginFurnitureCatalog.properties", "".join(lines))
        archive.writestr("sofa/sofa.obj", f"mtllib sofa.mtl\n{corners}{faces}")
        archive.writestr("sofa/sofa.mtl", "newmtl red\nKd 1 0 0\nnewmtl glass\nKd 1 1 1\nd 0.2\n")
    (part,) = open_library(tmp_path).piece(np.random.default_rng(0), "living room")
    np.testing.assert_allclose(bounds([part]), [[-1, 0, -0.45], [1, 0.8, 0.45]], atol=1e-6)
    np.testing.assert_allclose(part.material.color, [0.92, 0.06, 0.06])


def test_mistakes_are_named(tmp_path):
    (tmp_path / "broken.sh3f").write_text("no archive")
    with pytest.raises(InputError, match=r"broken\.sh3f"):
        world.trace(0, assets=tmp_path)
    with pytest.raises(InputError, match="room, table"):
        world.trace(0, kind="castle")
    with pytest.raises(InputError, match="one view"):
        world.trace(0, views=0)
