"""How light crosses a scene. Batches of vectors and colours are (3, N) float32 arrays."""
