"""Data sets of labelled frames, read from their published layouts.

Each is a module with `sources(options, split)`, for the splits "train", "validation" and "test".
Validation frames are held out from the published training set, unless the data set has its own.
"""
