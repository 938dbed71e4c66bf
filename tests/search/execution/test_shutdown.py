import subprocess
import sys

SCRIPT = """
import threading
from tuner.search.execution import cluster

def allocate():  # as the thread that feeds MLflow does; enough of it starts a collection
    kept = [[] for _ in range(500_000)]

cluster.import_ray(embedded=True)
import ray
from ray._private.worker import global_worker

class Interleaved:
    def __init__(self, real):
        self.real, self.held = real, [ray.put(1)]

    def __getattr__(self, name):
        return getattr(self.real, name)

    def shutdown_driver(self):
        self.real.shutdown_driver()
        cycle = [self.held.pop()]
        cycle.append(cycle)
        del cycle
        (thread := threading.Thread(target=allocate)).start()
        thread.join()

with cluster.connect(None):
    global_worker.core_worker = Interleaved(global_worker.core_worker)
print("alive")
"""


def test_another_threads_garbage_collection_does_not_end_the_process():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "alive\n"), done.stderr
