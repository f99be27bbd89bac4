"""Depth from a photo, by a pretrained model. Needs the `depth` extra."""

import functools

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F

from pointops import InputError
from pointops.io import DEPTH_RANGE, depth_from_relative

DEFAULT_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"
_RELATIVE = ("depth_anything", "dpt")  # these give inverse depth up to scale and shift


def estimate_depth(
    rgb: np.ndarray,
    model: str = DEFAULT_MODEL,
    *,
    depth_range: float = DEPTH_RANGE,
    device: torch.device | str = "cpu",
) -> np.ndarray:
    """(H, W) depth for an 8-bit sRGB picture. `model` is a Hugging Face name or a folder.

    A relative model's scene is made `depth_range` times as far away at the back as at the front.
    """
    processor, network = load_estimator(model, torch.device(device))
    inputs = processor(images=PIL.Image.fromarray(rgb), return_tensors="pt").to(device)
    with torch.no_grad():
        predicted = network(**inputs).predicted_depth
    values = F.interpolate(predicted[None].float(), rgb.shape[:2], mode="bilinear")[0, 0].cpu()
    if getattr(network.config, "depth_estimation_type", None) == "metric":
        return values.numpy()
    return depth_from_relative(values.numpy(), depth_range)


@functools.lru_cache(1)
def load_estimator(model: str, device: torch.device) -> tuple:
    """No code that comes with a model is run."""
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
        if config.model_type not in _RELATIVE:
            raise InputError(f"it is a {config.model_type}, not a Depth Anything or DPT model")
        if (
            config.model_type == "dpt"
            and getattr(config.backbone_config, "model_type", "") == "dinov2"
        ):
            raise InputError("a DPT on DINOv2 does not say whether it gives depth or its inverse")
        network = transformers.AutoModelForDepthEstimation.from_pretrained(
            model, config=config, trust_remote_code=False
        )
        processor = transformers.DPTImageProcessorPil.from_pretrained(model)
    except Exception as error:  # the hub, the network and the file readers raise all kinds
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"cannot load the depth model {model}: {reason}") from error
    return processor, network.to(device).eval()
