"""Depth from a photo, by a pretrained model. Needs the `depth` extra."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F

from pointops import InputError
from pointops.io import DEPTH_RANGE, depth_from_relative

DEFAULT_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"
_RELATIVE = ("depth_anything", "dpt")  # these give inverse depth up to scale and shift
# Weights that inference never uses. The first fusion layer has nothing to fuse with.
_UNUSED = re.compile(r"fusion_stage\.layers\.0\.residual_layer1\.|mask_token")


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

    with _loading(model):
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
    if config.model_type not in _RELATIVE:
        raise _cannot_load(model, f"it is a {config.model_type}, not a Depth Anything or DPT model")
    if config.model_type == "dpt" and getattr(config.backbone_config, "model_type", "") == "dinov2":
        raise _cannot_load(model, "a DPT on DINOv2 may give depth or its inverse, and does not say")
    with _loading(model):
        network, report = transformers.AutoModelForDepthEstimation.from_pretrained(
            model,
            config=config,
            dtype=torch.float32,  # and not the type that it was saved in
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # the report lists them
            output_loading_info=True,
        )
        processor = transformers.DPTImageProcessorPil.from_pretrained(model)
    _check_weights(model, report)
    return processor, network.to(device).eval()


def _check_weights(model: str, report: dict[str, Any]) -> None:
    """transformers makes up the weights that it does not find."""
    made_up = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if needed := [name for name in made_up if not _UNUSED.search(name)]:
        reason = f"{len(needed)} of its weights are missing or misshapen, such as {min(needed)}"
        raise _cannot_load(model, reason)
    if extra := report["unexpected_keys"]:
        warnings.warn(f"{model} has weights that it does not use: {min(extra)}", stacklevel=2)


@contextlib.contextmanager
def _loading(model: str) -> Iterator[None]:
    """Without transformers' report and progress bar. The hub still shows a download's."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the hub, the network and the file readers raise all kinds
        raise _cannot_load(model, " ".join(str(error).split())[:200]) from error
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


def _cannot_load(model: str, reason: str) -> InputError:
    return InputError(f"cannot load the depth model {model}: {reason}")
