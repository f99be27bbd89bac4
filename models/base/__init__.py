"""What every part of the models shares."""
