"""From a user's arrays to a result, with any network."""
