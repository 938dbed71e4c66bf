"""Install each peer framework in its own environment: `python -m benchmarks.install_peers`."""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / ".peers"
TORCH = "torch==2.13.0"
# The Python version and the requirements of each peer.
RECIPES = {
    "recbole": ("3.11", ["recbole==1.2.1", "numpy==1.26.4", "pandas==2.2.3", "setuptools<81"]),
    "warprec": ("3.12", ["warprec[graph,dashboard]==2.2.8"]),
    "lenskit": ("3.12", ["lenskit==2025.8.1"]),
    "kernels": ("3.11", ["implicit==0.7.3", "similaripy==0.7.0"]),
}
HOMES = {name: name for name in RECIPES} | {"implicit": "kernels", "similaripy": "kernels"}


def interpreter(peer: str) -> Path:
    """Ours, for a system that needs no environment of its own."""
    return FOLDER / HOMES[peer] / "bin" / "python" if peer in HOMES else Path(sys.executable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RECIPES, action="append", help="one peer; repeatable")
    parser.add_argument("--python311", default="python3.11", help="a Python 3.11 interpreter")
    parser.add_argument("--python312", default="python3.12", help="a Python 3.12 interpreter")
    options = parser.parse_args()
    pythons = {"3.11": options.python311, "3.12": options.python312}
    for peer in options.only or RECIPES:
        version, requirements = RECIPES[peer]
        subprocess.run([pythons[version], "-m", "venv", FOLDER / peer], check=True)
        pip = [str(interpreter(peer)), "-m", "pip", "install"]
        subprocess.run([*pip, TORCH, *requirements], check=True)


if __name__ == "__main__":
    main()
