"""The networks, a folder for each, with their registry and checkpoints."""
