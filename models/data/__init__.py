"""Data sets of labelled frames, read from their published layouts.

Each module has `sources(root, split)`, for the splits "train", "validation" and "test". Validation
frames are held out from the published training set, unless the data set has its own.
"""
