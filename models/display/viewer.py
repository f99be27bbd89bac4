"""A local web page that shows a decomposition as a cloud. Needs the `view` extra."""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointops import decode_srgb
from pointops.models.display import pictures
from pointops.models.display.server import HOST, start_server
from pointops.models.networks.base import Network
from pointops.models.pipeline.relighting import relight
from pointops.models.pipeline.result import Decomposition

_MOST_POINTS = 320_000  # each move of the light sends their colours again
_RELIT = "relit"
_ABOVE_A_SCAN = (0.0, -1.0, -2.5)  # where the eye starts, as a scan's viewpoint may be inside it


class Viewer:
    """The scene is in the camera's frame, centred, and scaled to a radius near 1."""

    def __init__(
        self, result: Decomposition, image: np.ndarray, network: Network, port: int
    ) -> None:
        rows = _sampled_rows(result.valid)
        albedo, shading, normals, light, points = (
            layer.reshape(-1, 3)[rows]
            for layer in (result.albedo, result.shading, *result.geometry())
        )
        view, center = result.view, points.median(0).values
        radius = (points - center).norm(dim=1).quantile(0.8).clamp(min=1e-30)

        def in_scene(positions: Tensor) -> Tensor:
            return ((positions - center) / radius).to(view.dtype) @ view.T

        points, camera = in_scene(points), in_scene(torch.zeros_like(center))
        self._cloud = Decomposition(
            albedo=albedo,
            shading=shading,
            normals=normals @ view.T,
            light=light @ view.T,
            valid=torch.ones_like(rows, dtype=torch.bool),
            points=points,
            view=torch.eye(3).to(view),
        )
        shown = self._cloud.cpu()
        self._layers = {"image": image.reshape(-1, 3)[rows.cpu().numpy()]}
        self._layers |= pictures.of_decomposition(shown)
        self._white = pictures.white_level((shown.albedo * shown.shading).numpy())
        self._network = network
        self._painting, self._latest_request = threading.Lock(), 0

        self._server = start_server(port)
        self.address = f"http://{HOST}:{self._server.get_port()}"
        is_frame = result.valid.dim() == 2
        self._build(points.cpu().numpy(), tuple(camera.tolist()) if is_frame else _ABOVE_A_SCAN)

    def stop(self) -> None:
        self._server.stop()

    def _build(self, points: np.ndarray, eye: Any) -> None:
        server, gui = self._server, self._server.gui
        gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        server.scene.set_up_direction("-y")
        server.initial_camera.position, server.initial_camera.look_at = eye, (0.0, 0.0, 0.0)
        server.initial_camera.up = (0.0, -1.0, 0.0)
        size = 2.8 / len(points) ** 0.5
        self._points = server.scene.add_point_cloud(
            "/cloud",
            points,
            self._layers["image"],
            point_size=size,
            precision="float32",
        )
        self._lamp = server.scene.add_transform_controls(
            "/lamp",
            scale=0.15,
            disable_rotations=True,
            depth_test=False,
            position=tuple(0.3 * np.array(eye) - 0.1),
        )
        server.scene.add_icosphere("/lamp/bulb", radius=0.02, color=(255, 230, 120))
        self._layer: Any = gui.add_dropdown("Show", [*self._layers, _RELIT])
        self._color = gui.add_rgb("Light colour", (255, 255, 255))
        self._strength = gui.add_slider("Strength", min=0.0, max=3.0, step=0.05, initial_value=1.0)
        point_size = gui.add_slider("Point size", min=0.2, max=5.0, step=0.1, initial_value=1.0)
        point_size.on_update(lambda _: setattr(self._points, "point_size", size * point_size.value))
        self._layer.on_update(lambda _: self._paint())
        for control in (self._lamp, self._color, self._strength):
            control.on_update(self._show_relit)

    def _show_relit(self, _: object) -> None:
        self._layer.value = _RELIT
        self._paint()

    def _paint(self) -> None:
        """Events come faster than a cloud can be shaded, so only the latest is served."""
        self._latest_request = request = self._latest_request + 1
        with self._painting:
            if request != self._latest_request:
                return
            if self._layer.value != _RELIT:
                self._points.colors = self._layers[self._layer.value]
                return
            linear = relight(
                self._cloud,
                position=self._lamp.position,
                color=decode_srgb(torch.tensor(self._color.value) / 255).numpy(),
                strength=self._strength.value,
                model=self._network,
            )
            self._points.colors = pictures.to_srgb(linear.cpu().numpy() / self._white)


def _sampled_rows(valid: Tensor) -> Tensor:
    """The same ones each time, in their own order."""
    rows = valid.flatten().nonzero()[:, 0]
    shuffled = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    return rows[shuffled[:_MOST_POINTS].sort().values.to(rows.device)]
