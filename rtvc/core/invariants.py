"""Invariant checks for the classes that a file is loaded into."""


def require(condition: object, description: str) -> None:
    """Raise ValueError unless `condition` holds. `description` states the invariant."""
    if not condition:
        raise ValueError(f"expected {description}")
