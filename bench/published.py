"""PoInt-Net as the paper formulates it, on (B, 6, N) input, with the authors' key names.

It shares no layer with pointops, so it is both the baseline and the tests' independent answer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.networks.point_net.authors_layout import OUR_MODULES


class Block(nn.Module):
    def add_layers(self, kind: str, widths: list[int], norms: range) -> None:
        """Adds kind1, kind2, ... and a batch norm of each given number to the first of them."""
        for i in range(1, len(widths)):
            layer = (
                nn.Linear(widths[i - 1], widths[i])
                if kind == "fc"
                else nn.Conv1d(widths[i - 1], widths[i], 1)
            )
            self.add_module(f"{kind}{i}", layer)
        for number, width in zip(norms, widths[1:], strict=False):
            self.add_module(f"bn{number}", nn.BatchNorm1d(width))

    def run(self, x: Tensor, *names: str) -> Tensor:
        for name in names:
            x = x.relu() if name == "relu" else self.get_submodule(name)(x)
        return x


class Transform(Block):
    def __init__(self) -> None:
        super().__init__()
        self.add_layers("conv", [6, 64, 128, 1024], range(1, 4))
        self.add_layers("fc", [1024, 512, 256, 36], range(4, 6))

    def forward(self, x: Tensor) -> Tensor:
        x = self.run(x, "conv1", "bn1", "relu", "conv2", "bn2", "relu", "conv3", "bn3", "relu")
        return self.matrix(x.max(2).values)

    def matrix(self, pooled: Tensor) -> Tensor:
        entries = self.run(pooled, "fc1", "bn4", "relu", "fc2", "bn5", "relu", "fc3")
        return entries.view(-1, 6, 6) + torch.eye(6, dtype=entries.dtype, device=entries.device)


class Encoder(Block):
    def __init__(self) -> None:
        super().__init__()
        self.stn = Transform()
        self.add_layers("conv", [6, 64, 128, 1024], range(1, 4))

    def forward(self, x: Tensor) -> Tensor:
        x = (x.transpose(1, 2) @ self.stn(x)).transpose(1, 2)
        feature = self.run(x, "conv1", "bn1", "relu")
        pooled = (
            self.run(feature, "conv2", "bn2", "relu", "conv3", "bn3").max(2, keepdim=True).values
        )
        return torch.cat([pooled.expand(-1, -1, feature.shape[2]), feature], 1)


class SubNet(Block):
    def __init__(self) -> None:
        super().__init__()
        self.feat = Encoder()
        self.add_layers("conv", [1088, 512, 256, 128, 3], range(1, 4))

    def forward(self, x: Tensor) -> Tensor:
        x = self.run(self.feat(x), "conv1", "bn1", "relu", "conv2", "bn2", "relu")
        return self.run(x, "conv3", "bn3", "relu", "conv4")


class Published(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.albedoNet: nn.Module = SubNet()
        self.shadingnet = nn.ModuleDict({"pos_pred": SubNet(), "shader": SubNet()})

    def forward(self, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        light = F.normalize(self.shadingnet["pos_pred"](points).tanh(), dim=1)
        shading = self.shadingnet["shader"](torch.cat([light, normals], 1)).tanh()
        return self.albedoNet(points).relu(), shading, light


def published_copy(model: nn.Module) -> Published:
    ours = model.state_dict()
    copy = Published().to(next(model.parameters())).train(model.training)
    for key, tensor in copy.state_dict().items():
        module, _, name = key.rpartition(".")
        tensor.copy_(ours[f"{OUR_MODULES[module]}.{name}"].view_as(tensor))
    return copy
