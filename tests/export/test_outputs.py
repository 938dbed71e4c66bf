"""Every output is whole or absent."""

import errno
import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.export.test_export import exported
from tuner import interrupts, outputs
from tuner.export import checking


@contextmanager
def room_for(size):
    """Writes past that many bytes fail half-way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def files():
    found = (path for path in Path().rglob("*") if path.parts[0] != "cache")
    return {path: path.is_file() and path.read_bytes() for path in found}


@pytest.mark.parametrize(
    "line",
    [
        "recommend model --out lists.tsv",
        "recommend model --out lists.csv.gz",
        "fit --data {data} --model popularity --recs lists.tsv",
        "data {data} --out split",
        "export {run} --out other",
    ],
)
def test_a_failed_write_changes_no_file(tuner, run, data, line):
    exported(tuner, run)
    Path("lists.tsv").write_text("last week's lists")
    before = files()
    with room_for(9000):
        status, _, errors = tuner(*line.format(run=run, data=data).split())
    assert status == 1 and os.strerror(errno.EFBIG) in errors and outputs.SCRATCH not in errors
    assert files() == before


def test_an_export_that_is_ended_or_killed_does_not_block_the_next(tuner, run):
    with pytest.MonkeyPatch.context() as patch, interrupts.handled():
        patch.setattr(checking, "check", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert tuner("export", run, "--out", "model")[0] == 130
    assert not Path("model").exists()
    Path("model", f"{outputs.SCRATCH}1").mkdir(parents=True)
    assert exported(tuner, run)["reproduced"]


def test_lists_never_replace_a_file_of_a_run(tuner, run):
    exported(tuner, run)
    Path("link").symlink_to(run / "study.journal")
    before = {path: path.read_bytes() for path in run.iterdir()}
    for out in run / "study.journal", run / "settings.json", "link":
        status, _, errors = tuner("recommend", "model", "--out", out)
        assert status == 2 and "never overwritten" in errors
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_a_replaced_file_keeps_its_link_and_its_rights(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    outputs.write_whole(link, "new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600
