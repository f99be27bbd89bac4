"""The networks by name, and the weights that ship with them."""

from pathlib import Path

from pointops.models.networks.base import Network
from pointops.models.networks.local.network import PoIntNetLocal
from pointops.models.networks.point_net.network import PoIntNet
from pointops.models.networks.surface.network import SurfaceNet
from pointops.models.networks.tlpnet.network import TLPNet

NETWORKS: dict[str, type[Network]] = {
    network.name: network for network in (PoIntNet, PoIntNetLocal, SurfaceNet, TLPNet)
}
DEFAULT, DEFAULT_WITHOUT_DEPTH = SurfaceNet.name, TLPNet.name

_WEIGHTS = Path(__file__).parents[1] / "weights"
SHIPPED: dict[object, Path] = {"default": _WEIGHTS / f"{DEFAULT}.safetensors"}
SHIPPED |= dict(sorted((path.stem, path) for path in _WEIGHTS.glob("*.safetensors")))
