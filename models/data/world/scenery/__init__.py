"""What stands in a scene. Lengths are metres, y points up, and furniture faces along z."""
