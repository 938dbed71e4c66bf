"""The Python files beside a plug-in that it imports. They travel with it, as bytes."""

import ast
import sys
from collections.abc import Iterator, Mapping
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from typing import Any

from tuner.errors import InputError

Modules = dict[str, tuple[str, bytes]]  # each module's file and content, by its dotted name
KNOWN: Modules = {}


class Loader(SourceLoader):
    """Imports from memory, with the source still there for tracebacks and `inspect`."""

    def __init__(self, file: str, content: bytes) -> None:
        self._file, self._content = file, content

    def get_filename(self, fullname: str) -> str:
        return self._file

    def get_data(self, path: str) -> bytes:
        return self._content


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in KNOWN:
            return None
        file, content = KNOWN[name]
        inside: Any = [] if Path(file).stem == "__init__" else None
        loader = Loader(file, content)
        return spec_from_file_location(name, file, loader=loader, submodule_search_locations=inside)


_FINDER = _Finder()


def offer(modules: Mapping[str, tuple[str, bytes]]) -> None:
    """Make them importable, after every installed library."""
    for name, (file, _) in modules.items():
        if (other := KNOWN.setdefault(name, modules[name])[0]) != file:
            raise InputError(f"Plug-ins import both {other} and {file} as {name}. Rename one.")
    if modules and _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)


def imported_by(content: bytes, folder: Path) -> Modules:
    """Directly or through each other, inside functions too."""
    found, pending = Modules(), list(_imports(content, ""))
    while pending:
        name = pending.pop()
        if name in found or name.partition(".")[0] in _LIBRARIES:
            continue
        base, parent = folder.joinpath(*name.split(".")), name.rpartition(".")[0]
        file, package = base.with_suffix(".py"), parent
        if not file.is_file():
            file, package = base / "__init__.py", name
        if file.is_file() or any(base.glob("*.py")):
            found[name] = str(file), file.read_bytes() if file.is_file() else b""
            pending += _imports(found[name][1], package)
        pending += [parent] * bool(parent)
    return found


_LIBRARIES = {*sys.stdlib_module_names, "tuner", "tuner_models", "tuner_metrics"}


def _imports(content: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(content)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{each.name}" for each in node.names)
