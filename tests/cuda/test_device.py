"""The device itself: its choice, waits, streams, graphs and sizes beyond 32 bits."""

import pytest
import torch
from torch.testing import assert_close

import pointops
from pointops import backend
from pointops.models import FrameStream, decompose, load
from pointops.nn import SharedMLP
from pointops.self_test import self_test
from tests.cuda.checks import assert_same_result, waits_forbidden
from tests.examples import CAMERA, assert_identical, depth_frame, with_trained_norms
from tests.ops.test_torch_contract import CALLS
from tests.stand_in.card import recording

pytestmark = pytest.mark.gpu
STATIC = ["knn", "backproject", "rgbd_to_cloud", "fill_holes", "smooth_planes", "guided_blur"]
STATIC_CALLS = {name: CALLS[name] for name in STATIC} | {"normals": pointops.estimate_normals}


def require_free_gigabytes(count):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < count * 1e9:
        pytest.skip(f"needs {count} GB of GPU memory")


def captured(call):
    call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return graph, result


def test_the_gpu_is_the_default_and_passes_the_self_test():
    assert backend.why_not_cuda() is None
    assert [(name, fault) for name, fault in self_test(backend.default_device()) if fault] == []


@pytest.mark.needs_a_card("streams")
@pytest.mark.parametrize("name", CALLS)
def test_a_side_stream_orders_the_kernels(name):
    source = torch.randn(2400, 3, device="cuda")
    expected, rows = CALLS[name](source), torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # a kernel on any other stream would see the zeros
        found = CALLS[name](rows.copy_(source))
    torch.cuda.synchronize()
    assert_identical(found, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("name", CALLS)
def test_another_device_than_the_current_one(name):
    rows = torch.randn(2400, 3)
    found = CALLS[name](rows.to("cuda:1"))
    assert torch.cuda.current_device() == 0
    assert_close(found, CALLS[name](rows.cuda()), check_device=False, equal_nan=True)


@pytest.mark.parametrize("name", STATIC_CALLS)
def test_ops_never_wait(name):
    rows = torch.randn(2400, 3, device="cuda")
    expected = STATIC_CALLS[name](rows)
    with waits_forbidden():
        found = STATIC_CALLS[name](rows)
    assert_identical(found, expected)


@pytest.mark.parametrize("name", STATIC_CALLS)
def test_ops_replay_in_a_graph(name):
    rows = torch.randn(2400, 3, device="cuda")
    graph, found = captured(lambda: STATIC_CALLS[name](rows))
    rows.normal_()
    graph.replay()
    assert_identical(found, STATIC_CALLS[name](rows))


def random_frame(height, width):
    rgb = torch.randint(256, (height, width, 3), dtype=torch.uint8)
    return rgb.cuda(), depth_frame(height, width).cuda()


NEVER_WAITING = ["surface-net", "point-net", "tlpnet"]


@pytest.mark.parametrize("model", NEVER_WAITING)
def test_a_frame_never_waits(size, model):
    rgb, depth = random_frame(*size((240, 320), (30, 40)))
    mask = None if model == "tlpnet" else torch.ones_like(rgb[..., 0], dtype=torch.bool).triu(3)
    network = load(model).cuda()
    expected = decompose(rgb, depth, CAMERA, mask=mask, model=network)
    with waits_forbidden():
        found = decompose(rgb, depth, CAMERA, mask=mask, model=network)
    assert_close(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("model", NEVER_WAITING[:2])
def test_a_frame_replays_in_a_callers_graph(size, model):
    shape = size((240, 320), (20, 30))
    rgb, depth = random_frame(*shape)
    graph, found = captured(lambda: decompose(rgb, depth, CAMERA, model=model))
    for tensor, other in zip((rgb, depth), random_frame(*shape), strict=True):
        tensor.copy_(other)
    graph.replay()
    assert_close(found, decompose(rgb, depth, CAMERA, model=model), atol=1e-3, rtol=1e-3)


@pytest.mark.filterwarnings("error:running without")
@pytest.mark.parametrize("model", NEVER_WAITING)
def test_frames_of_one_size_are_replayed_and_their_results_last(size, model, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda x: replays.append(replay(x)))
    shape, network = size((240, 320), (18, 26)), load(model).cuda()
    frames = [
        (*random_frame(*shape), pointops.scale_intrinsics(CAMERA, 1 + i / 9)) for i in range(4)
    ]
    frozen = network.frozen()
    found = [decompose(*frame, model=frozen) for frame in frames]
    assert len(replays) == 2
    for result, frame in zip(found[2:], frames[2:], strict=True):
        assert_close(result, decompose(*frame, model=network), atol=1e-3, rtol=1e-3)


def test_a_stream_keeps_its_scale_through_a_graph(size):
    frames = [random_frame(*size((240, 320), (18, 26))) for _ in range(4)]
    found, expected = FrameStream(device="cuda"), FrameStream(device="cpu")
    spoiled = torch.full(frames[0][0].shape, 0.5, device="cuda")
    spoiled[5, 5] = torch.nan
    found(spoiled, frames[0][1], color_space="linear")
    for frame in frames:
        assert_same_result(found(*frame), expected(*frame))
    with torch.autocast("cuda"):  # runs without the graph, and replaces the stream's buffers
        found(*random_frame(9, 9))
    assert_same_result(found(*frames[0]), expected(*frames[0]))


@pytest.mark.stand_in
def test_the_default_models_launches():
    frame = random_frame(480, 640)
    network = load().frozen().cuda()
    with recording() as record:
        decompose(*frame, CAMERA, model=network)
    assert len(record.launches) <= 200 and not record.waits, len(record.launches)


@pytest.mark.needs_a_card("time for 2^31 elements")
def test_points_times_k_above_2_to_the_31():
    require_free_gigabytes(40)
    points = torch.rand(2**26 + 1000, 3, device="cuda")
    distances, indices = pointops.knn(points, 32)
    x, y, z = (points - points[-1]).unbind(1)
    expected = (x * x + y * y + z * z).topk(32, largest=False)
    assert_identical(indices[-1], expected.indices)
    assert_close(distances[-1], expected.values.sqrt())


@pytest.mark.needs_a_card("time for 2^31 elements")
@torch.no_grad()
def test_points_times_width_above_2_to_the_31():
    require_free_gigabytes(12)
    module = with_trained_norms(SharedMLP([3, 16, 1024])).cuda()
    rows = torch.randn(2**21 + 1000, 3, device="cuda")
    assert_identical(module(rows)[-5:], module(rows[-5:]))
