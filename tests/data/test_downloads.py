import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.data.helpers import random_rows
from tuner.data import DATASETS, DataOptions, load
from tuner.errors import InputError


@pytest.fixture
def server(tmp_path, write, monkeypatch):
    """Every named download, pointed at small files of our own on loopback."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    server = HTTPServer(("127.0.0.1", 0), handler)
    for name, dataset in list(DATASETS.items()):
        files = {}
        for seed, (file, checksum) in enumerate(dataset.files.items()):
            rows = "".join(random_rows(seed))
            path = write(rows, f"site/{name}/{file}")
            if dataset.member:
                with zipfile.ZipFile(path, "w") as archive:
                    archive.writestr(dataset.member, rows)
            kind = "md5" if checksum.startswith("md5:") else "sha256"
            files[file] = f"{kind}:{hashlib.new(kind, path.read_bytes()).hexdigest()}"
        url = f"http://127.0.0.1:{server.server_port}/{name}/"
        monkeypatch.setitem(DATASETS, name, replace(dataset, url=url, files=files))
    monkeypatch.setenv("TUNER_DATA_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", [name for name in DATASETS if name != "demo"])
def test_downloads_once_then_works_offline(server, name):
    first = load(DataOptions(data=name))
    stop(server)
    assert first.name == name
    assert load(DataOptions(data=name)).split.fingerprint == first.split.fingerprint


def test_offline(server):
    stop(server)
    with pytest.raises(InputError, match=r"Could not download ml-100k.*demo works offline"):
        load(DataOptions(data="ml-100k"))


def test_a_bad_checksum_keeps_nothing(server, write, tmp_path):
    write("1\t2\n", "site/amazon-men/train.tsv")
    with pytest.raises(InputError, match="checksum"):
        load(DataOptions(data="amazon-men"))
    assert not list(tmp_path.glob("cache/*/*.tsv"))


def test_a_local_path_wins(server, write, tmp_path):
    write("".join(random_rows(0, users=3)), "ml-100k")
    assert len(load(DataOptions(data="ml-100k")).split.users) == 3
    assert not (tmp_path / "cache").exists()


def test_a_near_name_is_suggested(server):
    with pytest.raises(InputError, match="Did you mean ml-100k"):
        load(DataOptions(data="ml100k"))
