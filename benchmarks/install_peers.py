"""Install each peer framework in its own environment: `python -m benchmarks.install_peers`."""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / ".peers"
TORCH = "torch==2.15.0"  # the same as ours
# The Python version and the requirements of each peer.
RECIPES = {
    # RecBole needs Ray 2.6, which ends at Python 3.11, and parts of old NumPy and setuptools.
    "recbole": ("3.11", ["recbole==1.2.1", "numpy==1.26.4", "pandas==2.2.3", "setuptools<81"]),
    "warprec": ("3.13", ["warprec[graph,dashboard]==2.2.8"]),  # it does not resolve on 3.14
    "lenskit": ("3.14", ["lenskit==2026.4.0"]),
    "kernels": ("3.14", ["implicit==0.7.3", "similaripy==0.7.0"]),
}
HOMES = {name: name for name in RECIPES} | {"implicit": "kernels", "similaripy": "kernels"}


def interpreter(peer: str) -> Path:
    """Ours, for a system that needs no environment of its own."""
    return FOLDER / HOMES[peer] / "bin" / "python" if peer in HOMES else Path(sys.executable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RECIPES, action="append", help="one peer; repeatable")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    for peer in parser.parse_args().only or RECIPES:
        version, requirements = RECIPES[peer]
        subprocess.run([*uv, "venv", "--clear", "--python", version, FOLDER / peer], check=True)
        install = [*uv, "pip", "install", "--compile-bytecode", "--python", str(interpreter(peer))]
        subprocess.run([*install, TORCH, *requirements], check=True)


if __name__ == "__main__":
    main()
