"""The viewer's page, in headless Chromium."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from pointops.io import encode_png
from tests.examples import sample_frame

pytest.importorskip("viser")
playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
SCENE = {"x": 0, "y": 0, "width": 560, "height": 500}  # left of the panel


@pytest.fixture
def address(tmp_path):
    rgb, depth, _ = sample_frame(8)
    (tmp_path / "rgb.png").write_bytes(encode_png(rgb))
    (tmp_path / "depth.png").write_bytes(encode_png(depth))
    command = [sys.executable, "-m", "pointops.models", "view", tmp_path / "rgb.png"]
    command += ["--depth", tmp_path / "depth.png", "--no-browser", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(m[0] for line in server.stdout if (m := re.search(r"http://\S+", line)))
        finally:
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0


def changed(page, before, name, part=np.s_[:]):
    """The scene's pixels, once they differ from `before` and have settled."""
    last, deadline = None, time.monotonic() + 60
    while time.monotonic() < deadline:
        now = np.array(PIL.Image.open(io.BytesIO(page.screenshot(clip=SCENE))).convert("RGB"), int)
        if np.array_equal(now, last) and np.abs(now - before)[part].mean() > 1 and now.std() > 20:
            if folder := os.environ.get("POINTOPS_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}.png"))
            return now
        last = now
    pytest.fail(f"the page did not show: {name}")


def drag(page, start, end):
    page.mouse.move(*start), page.mouse.down(), page.mouse.move(*end, steps=4), page.mouse.up()


def test_layers_light_and_orbit(address):
    port = int(address.rpartition(":")[2])
    listeners = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    assert [x[1] for x in listeners if x[3] == "0A" and x[1].endswith(f":{port:04X}")] == [
        f"0100007F:{port:04X}"
    ]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 900, "height": 500})
        asked, complaints = [], []
        page.context.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address + "?fixedDpr=0.4")
        menu = page.locator("input[aria-haspopup=listbox]:visible")
        menu.wait_for(timeout=60_000)
        for notice in page.locator(".mantine-Notification-closeButton").all():  # of software WebGL
            notice.click()
        shown = changed(page, 0, "image")
        for layer in ("albedo", "shading", "normals", "relit"):
            menu.click(), page.get_by_role("option", name=layer).click()
            shown = changed(page, shown, layer)
        red, green, blue = shown.transpose(2, 0, 1)
        rows, columns = np.nonzero((red > 230) & (green < 70) & (blue < 130))
        x, y = int(columns.max()) - 15, int(rows[columns.argmax()])  # the head of the x arrow
        drag(page, (x, y), (x - 400, y))
        floor = np.s_[350:]  # below the light's handle
        before, shown = shown, changed(page, shown, "dragged", floor)
        is_background = [np.abs(x[floor] - x[-1, 0]).max(-1) < 3 for x in (before, shown)]
        assert np.mean(np.equal(*is_background)) > 0.99  # the light moved, and not the camera
        drag(page, (60, 450), (110, 430))
        changed(page, shown, "orbited")
    assert asked and [x for x in asked if not x.startswith((address, "blob:", "data:"))] == []
    assert [x for x in complaints if "Content Security Policy" in x] == []  # nor did it try
