"""Chunks, files and processes change no result."""

import gc
import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

import pointops
from pointops.models import decompose, decompose_cloud, load
from pointops.models.base import chunks as stream
from pointops.models.base import statistics
from pointops.models.base.cells import merged_cells
from pointops.models.networks.surface import tiles
from tests import shapes
from tests.examples import assert_identical, sample_frame

MODELS = ["point-net", "point-net-local", "surface-net"]


def sample_cloud(stride=8):
    rgb, depth, camera = sample_frame(stride)
    points = pointops.backproject(torch.tensor(depth), camera, torch.tensor(rgb), depth_scale=1e3)
    points = points.flatten(0, 1)
    points[1000:2100, 0] = torch.nan  # more than a chunk
    return points


@pytest.fixture
def small_chunks(monkeypatch):
    def shrink():
        monkeypatch.setattr(stream, "SMALL_CHUNK", 61)
        monkeypatch.setattr(stream, "MEDIUM_CHUNK", 500)
        for module in (stream, statistics):
            monkeypatch.setattr(module, "LARGE_CHUNK", 1000)

    return shrink


def assert_same_result(found, expected):
    assert_close(tuple(found), tuple(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", [*MODELS, "no shader"])
def test_chunks_give_the_result_of_one_call(small_chunks, model):
    if model == "no shader":
        model = load("point-net")
        model.remove_shader()
    mask = torch.rand(60, 80) < 0.9
    calls = [
        lambda **more: decompose(*sample_frame(8), mask=mask, model=model, **more),
        lambda **more: decompose_cloud(sample_cloud(), color_space="srgb", model=model, **more),
    ]
    whole = [call() for call in calls]
    small_chunks()
    for call, expected in zip(calls, whole, strict=True):
        reports = []
        assert_same_result(call(progress=lambda *x, to=reports: to.append(x)), expected)
        assert 0.8 < max(share for _, share in reports) < 1


def test_a_memory_map_streams_into_files_that_leave_nothing_behind(tmp_path, small_chunks):
    expected = decompose_cloud(sample_cloud(), color_space="srgb")
    np.save(tmp_path / "cloud.npy", sample_cloud().numpy().astype(">f4"))
    small_chunks()
    mapped = np.load(tmp_path / "cloud.npy", mmap_mode="r")
    found = decompose_cloud(mapped, color_space="srgb", spill_to=tmp_path)
    assert_same_result(found, expected)
    assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == 7
    assert [path.name for path in tmp_path.iterdir()] == ["cloud.npy"]


def test_given_normals_are_used_in_the_clouds_coordinates():
    points = sample_cloud()[:, [2, 0, 1, 3, 4, 5]]
    normals = torch.nn.functional.normalize(torch.randn(len(points), 3))
    found = decompose_cloud(points, color_space="srgb", normals=5 * normals.numpy())
    assert_close(found.normals[found.valid], normals[found.valid])
    assert not found.normals[~found.valid].any()
    with pytest.raises(ValueError, match="normals must be"):
        decompose_cloud(points, color_space="srgb", normals=normals[1:])


SHARDED = """
import sys, torch
from pointops.models import decompose_cloud
from pointops.models.networks.surface import tiles
torch.distributed.init_process_group("gloo")
rank, results = torch.distributed.get_rank(), []
points, normals = torch.load(sys.argv[1] + "/cloud.pt")
for model, given, cut in ("point-net", 1, 1500), ("default", 0, 3000), ("point-net", 1, 0):
    own = slice(cut, None) if rank else slice(cut)
    options = {"color_space": "srgb", "model": model, "group": torch.distributed.group.WORLD}
    results.append(decompose_cloud(points[own], normals=normals[own] if given else None, **options))
tiles._TILE, room = 4000, torch.load(sys.argv[1] + "/room.pt").chunk(2)[rank]
results.append(decompose_cloud(room, color_space="linear", group=options["group"]))
torch.save([tuple(result) for result in results], f"{sys.argv[1]}/{rank}.pt")
del options  # a gloo group that lives until exit can abort the process
torch.distributed.destroy_process_group()
"""


def test_two_ranks_give_the_result_of_one(tmp_path, monkeypatch):
    room = torch.tensor(shapes.painted(*shapes.room(9000)))
    torch.save(room, tmp_path / "room.pt")
    monkeypatch.setattr(tiles, "_TILE", 4000)
    points = sample_cloud()
    normals = pointops.estimate_normals(points)
    torch.save((points, normals), tmp_path / "cloud.pt")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = ["--nproc-per-node=2", "--no-python", sys.executable, "-c", SHARDED, tmp_path]
    subprocess.run([*launch, *command], check=True, timeout=200)
    with_pools = decompose_cloud(points, color_space="srgb", normals=normals, model="point-net")
    expected = with_pools, decompose_cloud(points, color_space="srgb"), with_pools
    expected += (decompose_cloud(room, color_space="linear"),)
    ranks = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    for whole, first, second in zip(expected, *ranks, strict=True):
        assert_same_result(map(torch.cat, zip(first[:6], second[:6], strict=True)), whole[:6])


def albedo_of(job):
    stride, model = job
    return decompose(*sample_frame(stride), model=model, device="cpu").albedo


def test_threads_and_loader_workers_get_the_same_results(threads):
    threads(2)
    jobs = [(stride, model) for stride in (5, 9) for model in (*MODELS, "tlpnet")]
    expected = [albedo_of(job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(albedo_of, 2 * jobs)), 2 * expected)
    loader = DataLoader(jobs, None, collate_fn=albedo_of, num_workers=2, timeout=100)
    assert_close(list(loader), expected, atol=1e-4, rtol=1e-4)


def normals_of(points):
    return pointops.estimate_normals(torch.from_numpy(points)).numpy()


def test_a_forked_process_does_not_wait_for_lost_threads(threads):
    threads(2)
    points = torch.rand(9000, 3).numpy()
    expected = normals_of(points)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_identical(pool.apply_async(normals_of, [points]).get(60), expected)


@pytest.mark.parametrize("model", [*MODELS, "tlpnet"])
def test_frames_leave_nothing_behind(model):
    def held(frames):
        for _ in range(frames):
            decompose(*frame, model=model)
        gc.collect()
        status = Path("/proc/self/status").read_text()
        return sys.getallocatedblocks(), int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    frame = sample_frame(5)
    (objects, kilobytes), after = held(5), held(15)
    assert after[0] - objects < 300 and after[1] - kilobytes < 30_000


def test_scattered_points_beyond_the_limit_lose_their_cells_first():
    rows = torch.cat([torch.rand(3000, 3), 50 * torch.randn(900, 3)])[torch.randperm(3900)]
    kept = [
        merged_cells(parts, 0.25, [(0, 0, 0)], 300, stream.Stream(3900, rows.device))[0].rows
        for parts in ([rows], rows.flip(0).split(700))
    ]
    assert_close(*(x[x[:, 0].argsort()] for x in kept))
    assert len(kept[0]) == 300 and ((kept[0] - 0.5).abs().amax(1) < 0.5).sum() == 64


def test_a_reversed_view_is_read_like_its_copy():
    points = sample_cloud(16).numpy()[::-1]
    found, expected = (decompose_cloud(x, color_space="srgb") for x in (points, points.copy()))
    assert_identical(tuple(found), tuple(expected))
