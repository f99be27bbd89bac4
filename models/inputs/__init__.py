"""A user's photo, frame or scan, checked and prepared for a network."""
