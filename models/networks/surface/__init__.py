"""surface-net: one U-shaped network for the cells of a frame and for those of a cloud."""
