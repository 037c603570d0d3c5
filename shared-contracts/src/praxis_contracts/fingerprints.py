"""Short hashes of settings, files and code, by which stored results are known."""

import ast
import functools
import hashlib
import inspect
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_LENGTH = 16


def fingerprint(value: Any) -> str:
    """Of any JSON value. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_LENGTH]


def files_fingerprint(root: Path, files: Iterable[Path]) -> str:
    """Of the files' content and their paths below `root`, wherever `root` lies."""
    digests = {}
    for path in files:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(2**22):
                digest.update(block)
        digests[path.relative_to(root).as_posix()] = digest.hexdigest()
    return fingerprint(digests)


def code_fingerprint(code: Any) -> str:
    """Of the module that defines `code`, and all that it imports from its own package.

    For a lone file, that is the files beside it. Comments, docstrings and layout do not count.
    Nobody has to remember to raise a version number, so an edit never leaves a stale result.
    """
    module = inspect.getmodule(code)
    if module is None or not getattr(module, "__file__", None):
        raise TypeError(f"{code!r} is not defined in a file")
    start = Path(inspect.getfile(module))
    package = (module.__package__ or "").split(".")
    root = start.parents[len(package) if package[0] else 0]
    found: dict[Path, str] = {}
    pending = [start]
    while pending:
        if (path := pending.pop()) in found:
            continue
        found[path], imports = _parse(path.read_bytes())
        for level, name in imports:
            target = (path.parents[level - 1] if level else root).joinpath(*name.split("."))
            candidates = [target.parent / f"{target.name}.py"]
            if package[0]:
                candidates.append(target / "__init__.py")
            if level or not package[0] or name.split(".")[0] == package[0]:
                pending += [candidate for candidate in candidates if candidate.is_file()]
    return fingerprint(sorted(found.values()))


@functools.lru_cache(maxsize=512)
def _parse(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    tree = ast.parse(source)
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = node.module or ""
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
            imports += [(node.level, name) for name in names]
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                statement
                for statement in body
                if not (isinstance(statement, ast.Expr) and type(statement.value) is ast.Constant)
            ]
    return fingerprint(ast.dump(tree)), imports
