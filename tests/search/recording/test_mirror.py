import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.search.driving import plan_for, pretend, toys
from tuner.search.recording.folder import RunFolder
from tuner.search.recording.mirror import Mirror
from tuner.search.study import Study
from tuner.tracking.store import DEFAULTS, ENVIRONMENT, without_secrets


@pytest.mark.parametrize(
    "uri",
    [
        "https://ada:s3cr%40t@host/path",
        "postgresql://ada:s3cr@t@host/db",
        "https://s3cr@host",
        "postgresql://host/db?user=ada&password=s3cr%40t",
    ],
)
def test_no_spelling_of_a_secret_survives(uri):
    shown = without_secrets(f"at {uri}: {uri.replace('%40', '@')}", uri)
    assert "s3cr" not in shown and "host" in shown


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403, "wrong password hunter2")

    def log_message(self, *_):
        pass


def test_a_refusing_server_loses_nothing_and_leaks_nothing(tmp_path, monkeypatch, capfd):
    server = HTTPServer(("127.0.0.1", 0), Refusing)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    uri = f"http://ada:hunter2@127.0.0.1:{server.server_port}"
    for name, value in (ENVIRONMENT | DEFAULTS | {"MLFLOW_TRACKING_URI": uri}).items():
        monkeypatch.setenv(name, value)
    plan = plan_for(models=toys("Bowl"), trials=3, out=tmp_path / "run")
    folder = RunFolder(plan)
    mirror = Mirror(folder, plan.started)
    study = Study(plan, folder.journal, mirror.update)
    while job := study.ask(1):
        study.tell(job.number, pretend(job, None, "cpu"))
    folder.write(study.close())
    line = mirror.close()
    server.shutdown()

    assert "incomplete" in line and "403" in line
    assert len((folder.path / "points.csv").read_text().splitlines()) == 1 + 3
    written = b"".join(path.read_bytes() for path in folder.path.iterdir())
    assert b"hunter2" not in written + "".join([line, *capfd.readouterr()]).encode()
