"""From a coloured cloud, of one view or of a whole scan, to what a network reads."""
