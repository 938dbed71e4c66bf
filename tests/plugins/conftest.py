import pytest

from tests.cli.conftest import tuner  # noqa: F401
from tuner import plugins
from tuner_metrics.base import PLUGINS


def forget():
    """As in a new process."""
    PLUGINS.clear()
    plugins._FILES.clear()


@pytest.fixture(autouse=True)
def _forget_plugins():
    yield
    forget()
