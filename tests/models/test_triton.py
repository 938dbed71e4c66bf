"""The GPU's kernels where there is no GPU. Triton picks its mode on import, hence the processes."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tuner_models import ops

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
SOURCE = "".join(file.read_text() for file in Path(ops.__file__).with_name("cuda").glob("*.py"))


def run(mode, **variables):
    command = [sys.executable, Path(__file__).with_name("triton_cases.py"), mode]
    env = {name: value for name, value in os.environ.items() if not name.startswith("TRITON_")}
    done = subprocess.run(command, env=env | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_interpreted_kernels_give_the_results_of_the_cpu():
    assert {"pull", "adam", "draw"} <= run("interpret", TRITON_INTERPRET="1")


def test_every_kernel_has_a_case_and_compiles_with_fused_arithmetic(tmp_path):
    launched = set(re.findall(r"^ +(_\w+)\[", SOURCE, re.MULTILINE))
    assert run("compile", TRITON_CACHE_DIR=str(tmp_path)) == launched
