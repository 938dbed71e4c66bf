"""Fails when Ray moves or renames a private part that the search relies on."""

import subprocess
import sys

SCRIPT = """
import inspect, re
from ray._private import node, worker
from ray.tune.execution.tune_controller import TuneController
from tuner.search.execution import ray_private

with ray_private.confined(embedded=True), ray_private.any_fault_is_a_lost_worker():
    pass  # replacing a name that is gone raises
used = re.findall(r"controller\\.(\\w+)", inspect.getsource(ray_private))
source = inspect.getsource(TuneController)
assert len(used) == 5 and all(f"self.{name}" in source or f"def {name}" in source for name in used)
assert all("utils.set_sigterm_handler(" in inspect.getsource(each) for each in (node, worker))
"""


def test_the_private_parts_are_where_they_were():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
