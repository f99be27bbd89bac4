"""PoInt-Net."""
