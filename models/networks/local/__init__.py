"""point-net-local."""
