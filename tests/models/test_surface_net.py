"""What is particular to surface-net: its rules, its two lattices, and what it takes for light."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pointops import encode_srgb
from pointops.models import decompose, load
from pointops.models.base.cells import Cells, offsets_of
from pointops.models.networks.surface import rules
from pointops.models.networks.surface.lattice import TAPS, PixelLattice
from pointops.models.networks.surface.voxels import VoxelLattice, as_planes, as_rows
from tests import shapes

RIGHT_DOWN_NORMAL = {
    "wall ahead": ((1, 0, 0), (0, 1, 0), (0, 0, -1)),
    "wall behind": ((-1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "oblique wall": ((0.6, 0, 0.8), (0, 1, 0), (0.8, 0, -0.6)),
    "floor": ((1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "ceiling": ((1, 0, 0), (0, 0, 1), (0, 1, 0)),
}


def test_a_pure_green_keeps_its_hue():
    green = torch.tensor([[0.3, 1.5, 0.0]])
    assert_close(rules.color_of(rules.look_of(green)), green + 0.004)


def test_rules_can_keep_any_colour_or_replace_it():
    color, other = torch.rand(2, 1, 3, 50) * 5 + 0.1
    look, identity = rules.look_of(color), torch.eye(3).view(1, 9, 1).expand(1, 9, 50)
    kept = rules.albedo_by(rules.rules_through(look, identity, look), other)
    replaced = rules.albedo_by(rules.rules_through(look, 0 * identity, look), other)
    assert_close((kept, replaced), (other + 0.004, color + 0.004))


@pytest.mark.parametrize("spacing", [1, 3])
@pytest.mark.parametrize("axes", RIGHT_DOWN_NORMAL.values(), ids=RIGHT_DOWN_NORMAL)
def test_a_surfaces_taps_are_those_of_an_upright_photo_of_it(axes, spacing):
    right, down, normal = torch.tensor(axes, dtype=torch.float32)
    rows, columns = torch.meshgrid(torch.arange(8), torch.arange(10), indexing="ij")
    xyz = spacing * (rows[..., None] * down + columns[..., None] * right).flatten(0, 1)
    order, values = torch.randperm(80), torch.randn(1, 4, 8, 10)
    cells = torch.cat([xyz, xyz, normal.expand(80, 3)], 1)[order]
    layer = torch.nn.Linear(TAPS * 4, 5)
    on_grid = PixelLattice([values], torch.ones(1, 1, 8, 10), (8, 10)).around(0, values, layer)
    voxels = VoxelLattice(Cells(cells, offsets_of(cells), 1.0), levels=1)
    on_voxels = as_rows(voxels.around(0, as_planes(as_rows(values)[order]), layer))
    found = on_voxels[order.argsort()].view(8, 10, 5)
    assert_close(found[1:-1, 1:-1], on_grid[0].permute(1, 2, 0)[1:-1, 1:-1])


def test_a_clouds_cells_do_not_depend_on_its_origin():
    xyz, normals = (torch.tensor(x) for x in shapes.torus(3000))
    network, color = load("surface-net").double(), 0.5 + 0.3 * (5 * xyz).sin()
    step = 8 * network.configuration.cell_size  # the coarsest voxels' size
    here, far = (network(torch.cat([xyz + shift, color], 1), normals) for shift in (0, 500 * step))
    assert_close(far.albedo, here.albedo, atol=1e-4, rtol=0)


def gravel():
    grain = F.interpolate(torch.randn(1, 1, 60, 80), scale_factor=4, mode="bicubic")[0, 0]
    return (0.25 * grain).exp()[..., None] * torch.tensor([0.4, 0.36, 0.3])


def blob():
    y, x = torch.meshgrid(torch.arange(240.0), torch.arange(320.0), indexing="ij")
    return ((80 + 15 * (y / 17).sin() - (x - 150).hypot(y - 150)) / 2).sigmoid()[..., None]


def albedo_of(linear):
    rgb = (255 * encode_srgb(linear.clamp(0, 1))).round().byte()
    return decompose(rgb, torch.ones(240, 320), model="surface-net").albedo


def share_of_the_step(albedo, image):
    inside, outside = blob()[..., 0] > 0.99, blob()[..., 0] < 0.01
    left, whole = (x[inside].mean(0).log() - x[outside].mean(0).log() for x in (albedo, image))
    return left.norm() / whole.norm()


def test_a_blue_shadow_on_flat_ground_leaves_the_albedo_and_the_grain_stays():
    ground = gravel()
    image = ground * torch.lerp(torch.ones(3), torch.tensor([0.15, 0.19, 0.27]), blob())
    albedo = albedo_of(image)
    assert share_of_the_step(albedo, image) < 0.25
    found, true = (x[..., 1].log().diff().flatten() for x in (albedo, ground))
    assert 0.7 < found @ true / (true @ true) < 1.2


def test_paint_of_the_same_shape_stays_in_the_albedo():
    image = torch.lerp(gravel(), torch.tensor([0.35, 0.03, 0.02]), blob())
    assert share_of_the_step(albedo_of(image), image) > 0.7


def test_a_pure_paint_does_not_colour_the_shading():
    paint = (gravel() * torch.tensor([0.6, 1.5, 0])).clamp(max=1)
    image = torch.lerp(gravel(), paint, (blob() > 0.5).float())
    result = decompose(image, torch.ones(240, 320), color_space="linear", model="surface-net")
    _, green, blue = result.shading[blob()[..., 0] > 0.99].T
    assert (blue / green).quantile(0.05) > 0.5
    assert_close(result.albedo * result.shading, image)


def test_noise_in_the_dark_gives_the_albedo_no_coloured_speckle():
    image = gravel() * (1 - 0.97 * blob())
    image = (image + 0.003 * torch.randn_like(image)).clamp(min=3e-4)
    dark = blob()[..., 0] > 0.99
    found, given = ((x[..., 1] / x[..., 2]).log()[dark].std() for x in (albedo_of(image), image))
    assert found < 0.4 * given
