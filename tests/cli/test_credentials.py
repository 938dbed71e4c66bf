import json
import socket
import subprocess
import sys
import time

from tests.cli.watching import mlflow_runs, search, tuner
from tests.export.runs import shop
from tests.search.execution.test_two_nodes import mlflow_server


def test_a_password_in_the_address_of_a_real_server_is_in_no_output_and_no_file(tmp_path):
    shop().assign(user=lambda rows: rows.user.factorize()[0] + 701.0).to_csv(tmp_path / "shop.csv")
    with mlflow_server(tmp_path) as (uri, serve):
        serve()
        for _ in range(600):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", int(uri.rpartition(":")[2]))):
                    break
            time.sleep(0.1)
        secret = {"MLFLOW_TRACKING_URI": uri.replace("://", "://ada:hunter2@")}
        flags = ["--data=shop.csv", "--models=ease", "--trials=2", "--workers=1", "--json"]
        commands = [
            search(tmp_path, *flags, **secret),
            tuner(tmp_path, "export", "run", "--out=model", "--mlflow", "--json", **secret),
        ]
        answers = [json.loads(each.out) for each in commands]
        assert len(mlflow_runs(tmp_path, uri)[2]) == answers[0]["trials"]["complete"] == 2
        assert not [each for each in commands if "hunter2" in each.out + each.err]
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert not [path for path in files if b"hunter2" in path.read_bytes()]

    (logged,) = [path.parent for path in files if path.name == "MLmodel"]
    script = f"""
import mlflow, pandas
served = mlflow.pyfunc.load_model({str(logged)!r})
for users in [701, 9], [701.0, 9.0], ["701.0", "9"]:
    assert list(served.predict(pandas.DataFrame({{"user": users}})).known) == [True, False]
"""
    # Its users are numbers, which it takes in any type. In a process of its own, as it brings code.
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
