import sys

import pytest

from tuner.cli import main


@pytest.fixture
def tuner(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder: (status, output, errors)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path / "cache"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tuner", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
