"""A version for cached results that changes with every edit of the code, released or not."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest(folder: str = "") -> str:
    """Of the Python files under that folder of this package."""
    digest = hashlib.sha256()
    for path in sorted((Path(__file__).parent / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
