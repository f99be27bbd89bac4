"""Which exceptions are the user's to mend, and the one line that each gets."""

from pointops import InputError


def message_of(error: Exception) -> str | None:
    """None for a fault of the program's own."""
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, InputError | FloatingPointError):
        return str(error)
    if isinstance(error, MemoryError) or any(
        words in str(error) for words in ("can't allocate memory", "out of memory")
    ):
        return "not enough memory for an input of this size"
    return None
