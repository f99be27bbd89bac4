"""TLPNet: a Transformer for reflectance and a Laplacian Pyramid for shading.

Inside, tensors are (B, C, H, W). Features are channels-last in memory, for the convolutions, and
colours are planar, for arithmetic across channels.
"""
