"""Names in a file, where parameters share one namespace with the dimensions."""

SAMPLE_DIMENSIONS = ("chain", "draw")


def unused_name(name: str, taken: set[str]) -> str:
    """Claim `name`, with underscores after it if it is taken."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
