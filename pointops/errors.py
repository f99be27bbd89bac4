class InputError(ValueError):
    """A file, setting or argument that its user can mend. The message says what is wrong."""
