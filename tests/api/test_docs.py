import json
from pathlib import Path

from tests.cli.conftest import tuner  # noqa: F401
from tests.export.runs import finished_run
from tests.pages import blocks


def test_the_examples_run(tuner, monkeypatch):  # noqa: F811
    """In this process and without Ray, for speed; test_search.py runs the real child."""

    def call(command, settings, quiet, needed_next):
        if command == "search":
            return {"run": finished_run(Path("run"), **settings | {"data": "demo:3000"})}
        Path("flags.json").write_text(json.dumps(settings, default=str))
        status, output, errors = tuner(command, "--config", "flags.json", "--json")
        assert status == 0, errors
        return json.loads(output[output.index("{\n") :])  # after what the examples have printed

    monkeypatch.setattr("tuner.api.run.call", call)
    names = {}
    exec("\n".join(blocks("docs/guide/python.md", "python")), names)
    assert names["model"].about["retrained_val"]["aplt"] >= 0.3
    assert names["final"].about["refit"]
    assert names["lists"].groupby("user").size().tolist() == [20, 20]
