"""A sample of bounded size that no seed chooses."""

from typing import Any


def spaced(rows: Any, most: int) -> Any:
    """At most so many of an array's rows, evenly spaced."""
    return rows[:: -(-len(rows) // most) or 1]
