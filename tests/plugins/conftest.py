import pytest

from tests.cli.conftest import tuner  # noqa: F401
from tuner_metrics.base import PLUGINS


@pytest.fixture(autouse=True)
def _forget_metrics():
    yield
    PLUGINS.clear()
