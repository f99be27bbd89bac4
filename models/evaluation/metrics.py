"""Scale-invariant errors of an (H, W, 3) prediction, over an (H, W) mask.

Each fits one least-squares scale to the prediction, shared by the channels.
"""

from collections.abc import Iterator

import numpy as np
from skimage.metrics import structural_similarity

_GROSSE_WINDOW = 20


def scaled_to(truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    energy = np.square(prediction[mask]).sum()
    return prediction * ((truth[mask] * prediction[mask]).sum() / energy if energy else 0)


def mse(
    truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray, ceiling: float = np.inf
) -> float:
    return float(
        np.square(truth - np.minimum(scaled_to(truth, prediction, mask), ceiling))[mask].mean()
    )


def grosse_lmse(truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> float:
    """On grey images, with a scale for each window: summed error over summed truth squared."""
    error = energy = 0.0
    for true, predicted, inside in _windows(
        truth.mean(-1), prediction.mean(-1), mask, _GROSSE_WINDOW
    ):
        error += mse(true, predicted, inside) * inside.sum()
        energy += np.square(true[inside]).sum()
    return float(error / energy) if energy else 0.0


def sintel_mse(truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> float:
    return mse(truth, prediction, mask, ceiling=1)


def sintel_lmse(truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> float:
    """The mean of sintel_mse over windows of a tenth of the longer side."""
    return float(
        np.mean(
            [
                sintel_mse(*window)
                for window in _windows(truth, prediction, mask, max(mask.shape) // 10)
            ]
        )
    )


def dssim(truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> float:
    """(1 - SSIM) / 2 of the whole pictures, black outside the mask, with an 11x11 Gaussian."""
    padding = [(0, max(11 - side, 0)) for side in mask.shape] + [(0, 0)]
    pictures = (
        np.pad(image * mask[..., None], padding)
        for image in (truth, scaled_to(truth, prediction, mask))
    )
    similarity = structural_similarity(
        *pictures,
        data_range=1,
        channel_axis=-1,
        gaussian_weights=True,
        sigma=1.5,
        use_sample_covariance=False,
    )
    return float(1 - similarity) / 2


def mean_angle(truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> float:
    """Between directions, in degrees. No scale is fitted."""
    sine = np.linalg.norm(np.cross(truth[mask], prediction[mask]), axis=1)
    return float(np.degrees(np.arctan2(sine, (truth * prediction)[mask].sum(1))).mean())


def _windows(
    truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray, side: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Whole squares at half their side's stride, if they hold any of the mask."""
    side = min(max(side, 2), *mask.shape)
    for top in range(0, mask.shape[0] - side + 1, max(side // 2, 1)):
        for left in range(0, mask.shape[1] - side + 1, max(side // 2, 1)):
            window = np.s_[top : top + side, left : left + side]
            if mask[window].any():
                yield truth[window], prediction[window], mask[window]
