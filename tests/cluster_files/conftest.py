from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def checkout(monkeypatch):
    """The cluster files name their uploads from the checkout, where users run `ray up`."""
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    return root
