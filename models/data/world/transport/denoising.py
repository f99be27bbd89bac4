"""Open Image Denoise, on one thread."""

import functools

import numpy as np
import pyoidn

_MARGIN = 8  # mirrored pixels around a picture, as the denoiser spoils its outermost ones


def denoised(pictures: np.ndarray, normals: np.ndarray, *, is_label: bool) -> np.ndarray:
    """(L, H, W, 3) light, guided by (H, W, 3) normals. It never sees albedo, so none leaks in."""
    margins = [(_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)]
    normals = np.pad(normals, margins, "reflect")
    grey, color, output = (np.full_like(normals, 0.5) for _ in range(3))
    images = {"albedo": grey, "normal": normals, "color": color, "output": output}
    cleaned = np.zeros_like(pictures)
    with pyoidn.Filter(_device(), "RT") as denoiser:
        for name, image in images.items():
            denoiser.set_image(name, image, pyoidn.OIDN_FORMAT_FLOAT3)
        denoiser.set_bool("hdr", True)
        denoiser.set_quality(pyoidn.OIDN_QUALITY_BALANCED if is_label else pyoidn.OIDN_QUALITY_FAST)
        denoiser.commit()
        for picture, result in zip(pictures, cleaned, strict=True):
            if picture.any():
                color[:] = np.pad(picture, margins, "reflect")
                denoiser.execute()
                result[:] = output[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    if error := _device().get_error():
        raise RuntimeError(f"Open Image Denoise failed: {error}")
    return cleaned


@functools.cache
def _device() -> pyoidn.Device:
    device = pyoidn.Device()
    device.set_int("numThreads", 1)
    device.set_bool("setAffinity", False)
    device.commit()
    return device
