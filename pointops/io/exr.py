"""The first part of an OpenEXR file. OpenEXR's own binding prints its errors, and this does not."""

from typing import BinaryIO

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import MAX_PIXELS, check_image_size, declined_as

MAGIC = b"\x76\x2f\x31\x01"
_DAMAGED = "damaged EXR file"


def read(file: BinaryIO, is_depth: bool) -> np.ndarray:
    """(H, W, channels) pixels. Depth is the Z channel, if there is one."""
    import OpenImageIO

    with declined_as(_DAMAGED):
        # By its real name, the extension would choose the format, and it would have to be UTF-8.
        image = OpenImageIO.ImageInput.open(f"/dev/fd/{file.fileno()}")
        if image is None or image.format_name() != "openexr":
            raise OSError(OpenImageIO.geterror())
        header = image.spec()
        names = list(header.channelnames)
    if header.deep:
        raise InputError("is a deep EXR file; flatten it")
    width, height = max(header.width, header.tile_width), max(header.height, header.tile_height)
    check_image_size(width, height)
    if width * height * len(names) > 4 * MAX_PIXELS:  # all channels are unpacked together
        raise InputError(f"its header claims more than the limit of {4 * MAX_PIXELS:,} values")

    chosen = _chosen_channels(names, is_depth)
    first, last = min(chosen), max(chosen)
    # Whole numbers would be rescaled on their way to floats.
    is_whole = all(header.channelformat(index) == OpenImageIO.TypeUInt for index in chosen)
    kind = OpenImageIO.TypeUInt if is_whole else OpenImageIO.TypeFloat
    with declined_as(_DAMAGED):
        values = image.read_image(chbegin=first, chend=last + 1, format=kind)
        if values is None:
            raise OSError(image.geterror())
    return values[..., [index - first for index in chosen]]


def _chosen_channels(names: list[str], is_depth: bool) -> list[int]:
    depths = [index for index, name in enumerate(names) if name.rpartition(".")[2] == "Z"]
    if is_depth and len(depths) == 1:
        return depths
    if len(names) == 1:
        return [0]
    colors = [names.index(name) for name in "RGBA" if name in names]
    if len(colors) not in (1, 3, 4):
        raise InputError(f"has the channels {names!r:.200}; save RGB, or just one")
    return colors
