import pytest

from tests.cli.conftest import tuner  # noqa: F401
from tests.export.runs import finished_run, shop


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Makes each run once: `runs(name, **flags)`."""
    root, made = tmp_path_factory.mktemp("runs"), {}

    def make(name, **flags):
        if name not in made:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("TUNER_CACHE_DIR", str(root / "cache"))
                made[name] = finished_run(root / name, **flags)
        return made[name]

    return make


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "shop.csv"
    shop().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def run(runs, data):
    return runs("closed", data=data, models="ease,rp3beta", trials=2, metrics="ndcg@30", k=10)
