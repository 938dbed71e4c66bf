import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tuner import load

direct = build_opener(ProxyHandler({}))


def test_mlflow_serves_an_export(run, tmp_path):
    environment = {name: v for name, v in os.environ.items() if not name.startswith("MLFLOW_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TUNER_CACHE_DIR": str(tmp_path / "cache"),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    where = {"cwd": tmp_path, "env": environment}
    export = ["tuner", "export", run, "--out", "model", "--require", "aplt>=0.4", "--mlflow"]
    done = subprocess.run(export, capture_output=True, text=True, **where)
    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.rglob("*.pkl"))
    users = ["007", '=HYPERLINK("x")', "stranger"]
    expected = load(tmp_path / "model").recommend(users, k=12).groupby("user").item.agg(list)
    (tmp_path / "model").rename(tmp_path / "moved")

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def post(body, kind="application/json"):
        request = Request(f"http://127.0.0.1:{port}/invocations", body.encode())
        request.add_header("Content-Type", kind)
        return json.load(direct.open(request, timeout=60))["predictions"]

    printed = done.stdout.partition("To serve it: ")[2].split()
    serve = [*printed, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(serve, start_new_session=True, **where) as server:
        try:
            for _ in range(900):
                with socket.socket() as probe:
                    if server.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            answer = post(json.dumps({"inputs": {"user": users}, "params": {"k": 12}}))
            assert [row["items"] for row in answer] == list(expected[users])
            assert [row["known"] for row in answer] == [True, True, False]
            (from_csv,) = post("user\n007\n", "text/csv")
            assert from_csv["items"][:12] == expected["007"]

            model = load(tmp_path / "moved")
            rows = [
                {"user": "v", "history": ["i9", "i12", "?"], "exclude": ["i15"]},
                {"user": "v", "history": [{"item": "i10", "rating": 5}], "only": ["i13", "i16"]},
                {"user": "007"},
            ]
            wanted = [
                model.lists(history={"v": ["i9", "i12"]}, exclude=["i15", "i16"]),
                model.lists(history={"v": ["i10"]}, only=["i13"]),
                model.lists(["007"], exclude=["i16"]),
            ]
            for key in "inputs", "dataframe_records":
                answer = post(json.dumps({key: rows, "params": {"exclude": ["i16"]}}))
                assert [row["skipped"] for row in answer] == [1, 0, 0]
                assert [row["items"] for row in answer] == [
                    list(model.items[items[items >= 0]]) for items, _ in wanted
                ]
            (like,) = post(json.dumps({"inputs": {"item": ["i9"]}}))
            assert like["items"] == list(model.similar("i9").similar)
            for body, message in [
                ({"inputs": {"user": users}, "params": {"k": 0}}, "k 0"),
                ({"inputs": [{"user": "v", "exclud": ["i9"]}]}, "Did you mean exclude"),
                ({"inputs": {"user": users}, "params": {"onyl": ["i9"]}}, "no parameter 'onyl'"),
                ({"inputs": {"user": ["v"], "exclude": ["i9"]}}, "put it in params"),
                ({"inputs": [{"user": "v", "history": [{"item": "i9", "x": 1}]}]}, "field 'x'"),
                ({"inputs": [{"history": ["i9"]}]}, "Give the field user"),
                ({"inputs": {"user": ["v"] * 3000}, "params": {"k": 1000}}, "the limit is"),
            ]:
                with pytest.raises(HTTPError, match="400") as refusal:
                    post(json.dumps(body))
                assert message in json.load(refusal.value)["message"]
        finally:
            os.killpg(server.pid, signal.SIGKILL)
