import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tuner.settings import SearchSettings, read_config, resolve

WRONG = {
    "search --objectives ndgc": ["ndgc", "ndcg"],
    "search --objectives ndcg,aplt,umad,gini,hr": ["1 to 4"],
    "search --objectives ndcg,ndcg@20": ["only once"],
    "search --models lightgnc": ["lightgnc", "Did you mean lightgcn"],
    "search --models '[red]x[/red]'": ["[red]x[/red]"],
    "search --models absent.py:Mine": ["no file absent.py"],
    "search --models lightgcn --objectives ndcg,sparsity": ["lightgcn has no sparsity"],
    "search --models ease --set gfcf.rank=3": ["gfcf is not among"],
    "search --set lightgcn.rl=1": ["no hyperparameter rl"],
    "search --set lightgcn.lr=-1": ["lr=-1", "greater than 0"],
    "search --set lightgcn.lr=nan": ["lr=nan"],
    "search --set lightgcn.dim=2.5": ["dim=2.5", "integer"],
    "search --set lightgcn.lr=1..0.1": ["lower number to a higher"],
    "search --set lr": ["model.hyperparameter=value"],
    "search --require aplt": ["'aplt>=0.3'"],
    "search --require 'aplt>=1.5' --data demo:3000": ["APLT is at most"],
    "search --trials 0": ["--trials 0", "greater than or equal to 1"],
    "search --evaluations 1000000000": ["--evaluations", "100000"],
    "audit --strengths 1000000000": ["--strengths", "10000"],
    "search --time soon": ["soon", "10m"],
    "search --time 1h30": ["1h30", "1h30m"],
    "search --k 5000": ["--k 5000", "1000"],
    "search --metrics rmse --data demo:3000": ["rmse", "--objectives"],
    "search --sampler cmaes": ["cmaes", "nsga2"],
    "search --gpus-per-trial 1.5": ["--gpus-per-trial 1.5", "whole number"],
    "search --ranks 2 --gpus-per-trial 2": ["--ranks 2", "one of the two"],
    "search --cpus-per-trial 9999": ["9999", "cores"],
    "search --address nowhere": ["host:port"],
    "search --no-validation": ["tuner fit"],
    "search --data absent.csv": ["absent.csv"],
    "search --config absent.yaml": ["absent.yaml"],
    "search --out /": ["never overwritten"],
    "fit": ["--model is needed"],
    "fit --model ease --set l2=1,2": ["one value"],
    "fit --model ease --device tpu": ["tpu", "cuda:N"],
    "fit --model ease --recs absent/lists.tsv": ["existing folder"],
    "evaluate --recs absent.tsv": ["absent.tsv"],
}


@pytest.mark.parametrize("line", WRONG)
def test_wrong_input_gets_one_message(tuner, line):
    status, out, err = tuner(*shlex.split(line))
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert all(part in err for part in WRONG[line]), err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("trails: 3", "Did you mean trials"), ("- a", "must map"), ("a: [", "not valid YAML")],
)
def test_a_wrong_configuration_file(tuner, text, message):
    Path("search.yaml").write_text(text)
    status, _, err = tuner("search", "--config", "search.yaml")
    assert status == 2 and message in err


def test_lists_never_overwrite_the_data(tuner):
    tuner("data", "demo:3000", "--out", "split")
    before = Path("split/test.tsv").read_bytes()
    status, _, err = tuner(
        "fit", "--model", "popularity", "--data", "split", "--recs", "split/test.tsv"
    )
    assert status == 2 and "overwrite" in err
    assert Path("split/test.tsv").read_bytes() == before


def test_data_with_nothing_to_recommend_is_refused(tuner):
    Path("one.csv").write_text("user,item\n" + "".join(f"u1,i{n}\n" for n in range(20)))
    status, _, err = tuner("fit", "--model", "popularity", "--data", "one.csv")
    assert status == 2 and "nothing to recommend" in err


def test_a_fit_that_diverges_fails_with_one_line(tuner):
    status, _, err = tuner(
        *["fit", "--model", "bprmf", "--data", "demo:3000", "--set", "lr=1e30", "--set", "epochs=3"]
    )
    assert status == 1 and "diverged" in err.splitlines()[-1]


def test_a_dead_cluster_address_is_refused(tuner):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        status, _, err = tuner("search", "--address", f"127.0.0.1:{silent.getsockname()[1]}")
    assert status == 2 and "does not answer" in err


def test_flags_win_over_the_configuration_file(tmp_path):
    path = tmp_path / "search.yaml"
    path.write_text(
        "objectives: [ndcg@10, aplt]\ntrials: 9\ntime: 1h30m\ncpus-per-trial: 2\n"
        "require: aplt>=0.3\nset: {lightgcn: {lr: 1e-3, dim: [8, 16]}, ease.l2: 1..9}\n"
    )
    settings = resolve(SearchSettings, read_config(path), {"trials": "3", "set": ["lr=1"]})
    assert (settings.trials, settings.time, settings.cpus_per_trial) == (3, 5400, 2)
    assert (settings.objectives, settings.require) == (("ndcg@10", "aplt"), ("aplt>=0.3",))
    assert settings.set == ("lightgcn.lr=1e-3", "lightgcn.dim=8,16", "ease.l2=1..9", "lr=1")


@pytest.mark.parametrize("line", ["search --help", "search --set lightgcn.lr=0", "list"])
def test_quick_answers_import_nothing_heavy(line):
    command = [sys.executable, "-X", "importtime", "-m", "tuner", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    heavy = {"torch", "numba", "scipy", "pandas", "duckdb", "ray", "optuna", "mlflow", "matplotlib"}
    assert "tuner.cli" in imported and not imported & heavy
