import subprocess
import sys
from pathlib import Path

import pytest

from tuner_metrics import METRICS, MetricSpec, parse_metric


def test_names_are_read_in_any_case_and_written_in_one():
    assert parse_metric(" nDCG@010") == MetricSpec("ndcg", 10)
    assert [str(parse_metric(text)) for text in ("MAP", "umad@5")] == ["map", "umad@5"]


def test_directions():
    minimised = {name for name in METRICS if not parse_metric(name).maximise}
    assert minimised == {"arp", "popreo", "poprsp", "umad", "umad_rat", "rmse", "mae", "seconds"}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("ndgc", "Did you mean 'ndcg'"),
        ("", "The metrics are ndcg, "),
        ("rmse@5", "only ranking metrics"),
        *((f"ndcg@{cutoff}", "whole number") for cutoff in ("", 0, -1, 2.5, "²", "5@5", 10**12)),
    ],
)
def test_wrong_names_are_explained(text, advice):
    with pytest.raises(ValueError, match=advice) as error:
        parse_metric(text)
    assert repr(text) in str(error.value)


def test_the_name_table_imports_nothing_heavy():
    code = "import sys, tuner_metrics.population; print({'torch', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_manual_lists_every_metric_with_its_direction():
    manual = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text(encoding="utf-8")
    for name, metric in METRICS.items():
        section = next(each for each in manual.split("\n## ") if f"| `{name}` |" in each)
        better = "higher" if metric.maximise else "lower"
        assert f"| `{name}` | {better} |" in section or f"{better} is better" in section, name
