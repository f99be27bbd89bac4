from itertools import product

from torch import Tensor

from pointops.reference.images import shifted


def smooth_planes(image: Tensor, tolerance: Tensor, steps: list[int]) -> Tensor:
    for step, dim in product(steps, (-2, -1)):
        bend = (shifted(image, -step, dim) - image) + (shifted(image, step, dim) - image)
        slack = 1 - (bend / tolerance[:, None, None]).square()
        image = (image + 0.3 * bend * slack * slack).where(slack > 0, image)
    return image
