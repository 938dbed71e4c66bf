import sys

import pytest

from tests.cli.conftest import tuner  # noqa: F401
from tuner import plugins, siblings
from tuner_metrics.base import PLUGINS


def forget():
    """As in a new process."""
    PLUGINS.clear()
    plugins._FILES.clear()
    for name in siblings.KNOWN:
        sys.modules.pop(name, None)
    siblings.KNOWN.clear()


@pytest.fixture(autouse=True)
def _forget_plugins():
    yield
    forget()
