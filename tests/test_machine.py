import socket
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import psutil
import pytest
import torch

from tuner import machine
from tuner.errors import InputError
from tuner.evaluation.single import choose_device
from tuner_models import ops

GB = 10**9


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step",
            {
                "slurm/job/step/memory.max": "max",
                "slurm/job/memory.max": GB,
                "slurm/job/memory.current": 0.8 * GB,
                "slurm/job/memory.stat": f"anon 1\ninactive_file {GB // 2}",
            },
        ),
        (
            "4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f",
            {
                "memory/memory.limit_in_bytes": GB,
                "memory/memory.usage_in_bytes": 0.8 * GB,
                "memory/memory.stat": f"total_inactive_file {GB // 2}",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_memory_is_the_cgroups(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content if isinstance(content, str) else int(content)}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert (machine.total_memory(), machine.free_memory()) == (GB, 0.7 * GB)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose CUDA does not work")
def test_a_gpu_that_is_listed_but_cannot_be_used_gives_way_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    said = []
    assert choose_device(None, said.append) == "cpu" and not ops.fault("cpu")
    assert said == [f"Using the CPU, as the GPU cannot be used: {ops.fault('cuda')}"]
    with pytest.raises(InputError, match="--device cuda cannot be used"):
        choose_device("cuda", said.append)


def test_the_loopback_interface_is_found_by_its_address(monkeypatch):
    from tuner.search.execution.ranks import loopback

    def addresses(*texts):
        return [SimpleNamespace(family=socket.AF_INET, address=text) for text in texts]

    interfaces = {"en0": addresses("192.0.2.1"), "lo0": addresses("::1", "127.0.0.1")}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    assert loopback() == "lo0"


def test_the_scratch_folder_is_named_without_links(tmp_path):
    script = """
import ray
from tuner.search.execution import cluster
ray.init = lambda *_, **__: None
with cluster.connect(None) as scratch:
    print(scratch.parent)
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as real:
        (tmp_path / "link").symlink_to(real)
        env = {"TMPDIR": str(tmp_path / "link")}
        found = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
        assert found.strip() == str((tmp_path / "link").resolve())
