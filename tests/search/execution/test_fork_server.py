import json
import subprocess
import sys
from pathlib import Path

import psutil

SCRIPT = """
import json, os, sys
from tuner.search.execution import cluster, fork_server

cluster.import_ray(embedded=True)
import ray

@ray.remote(max_calls=1, runtime_env={"env_vars": {"GIVEN": "yes"}})
def look():
    import random, sys
    loaded = "torch" in sys.modules
    import numpy, threadpoolctl
    threadpoolctl.threadpool_limits(2, "blas")
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    assert {each["num_threads"] for each in pools} == {2}
    assert (numpy.ones((900, 900)) @ numpy.ones((900, 900))).min() == 900
    return os.getppid(), loaded, os.environ["GIVEN"], random.random()

(server,) = fork_server._servers
with cluster.connect(None):
    forked = [ray.get(look.remote()) for _ in range(2)]
    server.kill()
    server.wait()
    print(json.dumps([server.pid, forked, ray.get(look.options(num_cpus=0.5).remote())]))
"""

KILLED = """
import os, signal
from tuner.search.execution import cluster, fork_server

cluster.preload_workers(embedded=True)
print(fork_server._servers[0].pid, os.environ[fork_server.ADDRESS], flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_workers_are_forked_with_their_libraries_and_start_the_usual_way_without_the_server():
    done = python(SCRIPT)
    assert not done.returncode, done.stderr
    server, (first, second), unforked = json.loads(done.stdout)
    assert first[:3] == second[:3] == [server, True, "yes"] and first[3] != second[3]
    assert unforked[1:3] == [False, "yes"]


def test_the_server_is_private_and_leaves_nothing_when_its_driver_is_killed():
    pid, address = python(KILLED).stdout.split()
    folder = Path(address).parent
    assert folder.stat().st_mode & 0o077 == 0
    server = psutil.Process(int(pid))
    for _ in range(600):
        if not psutil.wait_procs([server], 0.1)[1] or server.status() == psutil.STATUS_ZOMBIE:
            break
    assert not folder.exists()
