"""Square pictures of surfaces, as (side, side, 3) linear colours. Most repeat without a seam."""

import string

import cv2
import numpy as np
import scipy.fft

from pointops.models.data.darkroom.colors import any_color, color
from pointops.models.data.darkroom.numbers import log_uniform
from pointops.models.data.render.textures import drawing


def fractal(rng: np.random.Generator, side: int, slope: float, stretch: float = 1) -> np.ndarray:
    """(side, side, 1) noise of unit variance. A slope of 1 has equal power in each octave."""
    down, across = np.fft.fftfreq(side, 1 / side), np.fft.rfftfreq(side, 1 / side)
    squared = (down[:, None] ** 2 + (stretch * across) ** 2 + 4).astype(np.float32)
    waves = rng.random((*squared.shape, 2), np.float32).view(np.complex64)[..., 0] - (0.5 + 0.5j)
    field = scipy.fft.irfft2(waves * squared ** (-slope / 2))
    return ((field - field.mean()) / field.std())[..., None]


def rough(rng: np.random.Generator, ground: np.ndarray, side: int, depth: float) -> np.ndarray:
    """Asphalt, concrete, soil, plaster or carpet: grain, clouds and specks."""
    grain = fractal(rng, side, rng.uniform(0, 0.8))
    clouds = fractal(rng, side, rng.uniform(0.9, 1.5))
    specks = np.maximum(grain - rng.uniform(1, 3), 0) * rng.normal(0.5, 1.5)
    hues = rng.normal(1, 0.12, (2, 3)).astype(np.float32)
    return ground * np.exp(
        depth * ((grain + specks) * hues[0] + 0.7 * rng.random() * clouds * hues[1])
    )


def weathered(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """With stains, moss or patches, and cracks."""
    side = len(picture)
    if rng.random() < 0.6:
        field = fractal(rng, side, rng.uniform(1.1, 1.7)) - rng.uniform(0.3, 1.8)
        stain = np.exp(rng.normal(-0.2, 0.4) + rng.normal(0, 0.14, 3)).astype(np.float32)
        picture = picture * (1 + (stain - 1) * (field * log_uniform(rng, 0.7, 10)).clip(0, 1))
    cracks = np.zeros((side, side), np.uint8)
    for _ in range(rng.poisson(1.2)):
        steps = rng.normal(rng.normal(0, 3, 2), 2.5, (rng.integers(10, 90), 2))
        path = rng.uniform(0, side, 2) + steps.cumsum(0)
        cv2.polylines(cracks, [path.astype(np.int32)], False, rng.uniform(80, 210), 1, cv2.LINE_AA)
    return picture * (1 - cracks[..., None] / np.float32(255))


def wood(rng: np.random.Generator, ground: np.ndarray, side: int) -> np.ndarray:
    fibres = fractal(rng, side, rng.uniform(0.6, 1.1), rng.uniform(8, 30))
    rings = np.sin(rng.uniform(4, 14) * fractal(rng, side, 2.4, 6))
    figure = rng.uniform(0.05, 0.25) * (fibres + rng.random() * rings)
    return ground * np.exp(figure * np.array([0.85, 1, 1.15], np.float32))


def marble(rng: np.random.Generator, ground: np.ndarray, side: int) -> np.ndarray:
    veins = np.exp(-np.abs(fractal(rng, side, 1.7)) * rng.uniform(4, 20))
    return rough(rng, ground, side, 0.05) * np.exp(veins * rng.uniform(-0.9, 0.3))


def scattered(rng: np.random.Generator, colors: np.ndarray, side: int) -> np.ndarray:
    """Gravel, fallen leaves or terrazzo: overlapping grains of (N, 3) colours, on a dark bed."""
    radius = log_uniform(rng, 2, 9)
    tile = min(side, 256)
    count = int(rng.uniform(0.3, 0.9) * tile**2 / radius**2)
    angles = np.arange(6) * np.pi / 3 + rng.uniform(0, 6.3, (count, 1))
    radii = radius * rng.lognormal(0, 0.35, (count, 1, 1)) * rng.uniform(0.6, 1.2, (count, 6, 2))
    outlines = rng.uniform(0, tile, (count, 1, 2)) + radii * np.dstack(
        [np.cos(angles), np.sin(angles)]
    )
    numbers = np.zeros((tile, tile), np.uint8)
    for index, outline in enumerate(outlines.astype(np.int32)):
        cv2.fillConvexPoly(numbers, outline, 1 + index % 255)
    inks = colors[rng.integers(len(colors), size=256)] * rng.lognormal(0, 0.4, (256, 1))
    inks[0] = colors.mean(0) * rng.uniform(0.25, 1)
    grains = cv2.GaussianBlur(inks.astype(np.float32)[numbers], (3, 3), 0.6)
    return rough(rng, np.tile(grains, (side // tile, side // tile, 1)), side, 0.15)


def laid(
    rng: np.random.Generator, picture: np.ndarray, rows: int, columns: int, joint: np.ndarray
) -> np.ndarray:
    """Cut into tiles, bricks or planks, each of its own tone, with joints of a given colour."""
    side = len(picture)
    down = np.arange(side, dtype=np.float32)[:, None] * (rows / side)
    row = down.astype(int)
    stagger = rng.choice([0, 0, 0.5]) if rows == columns else rng.choice([0.5, 0.382])
    across = np.arange(side, dtype=np.float32) * (columns / side) + np.float32(stagger) * row
    column = across.astype(int) % columns
    tones = rng.lognormal(0, log_uniform(rng, 0.03, 0.3), (rows, columns, 1))
    tones = tones * rng.lognormal(0, 0.03, (rows, columns, 3))
    if rows == columns and rng.random() < 0.15:
        tones[np.indices((rows, columns)).sum(0) % 2 == 0] *= rng.uniform(0.08, 0.7)
    slid = (np.arange(side) + rng.integers(side, size=rows)[row]) % side
    pieces = picture.reshape(-1, 3).take(np.arange(side)[:, None] * side + slid, 0)
    pieces *= tones.astype(np.float32).reshape(-1, 3).take(row * columns + column, 0)
    to_joint = np.minimum(down % 1 * (side / rows), across % 1 * (side / columns))
    width = min(log_uniform(rng, 0.6, 3.5) * side / 256, 0.2 * side / rows)
    return pieces + (joint - pieces) * (width - to_joint).clip(0, 1)[..., None].astype(np.float32)


def woven(rng: np.random.Generator, ground: np.ndarray, side: int) -> np.ndarray:
    """Stripes, or a plaid of them."""
    inks = np.array([ground, ground, *(any_color(rng) for _ in range(rng.integers(1, 4)))])
    widths = rng.integers(2, side // 6, rng.integers(2, 9))
    threads = inks[rng.integers(len(inks), size=len(widths))].repeat(widths, 0)
    warp = cv2.resize(threads[None], (side, side), interpolation=cv2.INTER_NEAREST)
    return warp if rng.random() < 0.5 else (warp + warp.transpose(1, 0, 2)) / 2


def ornament(rng: np.random.Generator, ground: np.ndarray) -> np.ndarray:
    """A mirrored motif, as on rugs and wallpaper."""
    motif = drawing(rng, ground)[::2, ::2]
    motif = ground + (motif - ground) * rng.choice([1, rng.uniform(0.2, 0.8)])
    return np.pad(motif, ((0, len(motif)), (0, len(motif)), (0, 0)), "symmetric").astype(np.float32)


def printed(rng: np.random.Generator, side: int) -> np.ndarray:
    """A sign, label or page: fields of flat colour, and lines of text."""
    ground = color(rng, "white") if rng.random() < 0.4 else any_color(rng)
    contrasting = color(rng, "black" if ground.mean() > 0.2 else "white")
    inks = np.array([ground, contrasting, any_color(rng), color(rng, "vivid", "muted")])
    canvas = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(5)):
        ink, corner = int(rng.integers(4)), rng.integers(-side // 4, side, 2).tolist()
        size, line = rng.integers(side // 12, side // 2, 2), int(rng.choice([-1, -1, side // 40]))
        if rng.random() < 0.35:
            cv2.circle(canvas, corner, int(size[0]), ink, line)
        else:
            cv2.rectangle(canvas, corner, (corner + size * [2, 1]).tolist(), ink, line)
    lettering = np.zeros_like(canvas)
    baseline, letters = 0.0, list(string.ascii_lowercase + 5 * " ")
    while baseline < side:
        height = side * log_uniform(rng, 0.025, 0.2)
        left, thickness = int(rng.uniform(0, 0.3) * side), int(1 + height * rng.uniform(0.03, 0.2))
        for _ in range(rng.integers(1, 5)):
            baseline += 1.4 * height
            text = "".join(rng.choice(letters, int(rng.uniform(0.5, 1.3) * side / height)))
            text = text.upper() if thickness % 2 else text.title()
            cv2.putText(lettering, text, (left, int(baseline)), 0, height / 26, 255, thickness)
        baseline += side * rng.exponential(0.1)
    canvas[lettering > 127] = rng.choice([1, 1, 3])
    return cv2.GaussianBlur(inks.take(canvas, 0), (3, 3), 0.6)


def marked(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """With worn bands of road paint, or of another surface."""
    side = len(picture)
    bands = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(1, 3)):
        start, end = rng.integers(side, size=2).tolist()
        cv2.line(bands, (0, start), (side, end), 255, int(side * log_uniform(rng, 0.02, 0.3)))
    wear = (fractal(rng, side, 0.9) + rng.uniform(1, 4)).clip(0, 1)
    cover = wear * bands[..., None] / np.float32(255)
    paint = color(rng, "white", "white", "vivid", "stone", "asphalt", "brick")
    return picture + (rough(rng, paint, side, log_uniform(rng, 0.04, 0.3)) - picture) * cover
