"""The code hash: the syntax tree of a script and of the library modules that it imports.

Comments, docstrings, formatting, and the text of errors and log messages are excluded.
"""

import ast
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gliomorph.pipeline.cache.checksum_cache import ChecksumCache, compute_digest

SCRIPTS_DIRECTORY = Path(__file__).parents[3]
# The only modules that a job imports without hashing them. What they import is still hashed.
EXEMPT_MODULES = {
    "gliomorph": "Holds the version number only.",
    "gliomorph.pipeline": "Holds a docstring only.",
    "gliomorph.pipeline.cache": "Holds a docstring only.",
    "gliomorph.pipeline.runtime": "Holds a docstring only.",
    "gliomorph.pipeline.cache.checksum_cache": "Caches checksums.",
    "gliomorph.pipeline.cache.code_hash": "Computes the code hash.",
    "gliomorph.pipeline.runtime.input_guard": "Can fail a job, but cannot change its outputs.",
    "gliomorph.pipeline.runtime.job_context": "Writes the job's log and record.",
    "gliomorph.pipeline.cache.lock": "Tells whether the run is alive.",
    "gliomorph.pipeline.runtime.progress": "Estimates the remaining time.",
    "gliomorph.pipeline.cache.job_records": "Reads and writes job records.",
    "gliomorph.pipeline.snakemake_adapter": "Holds a docstring only.",
    "gliomorph.pipeline.snakemake_adapter.state_files": "Names Snakemake's own files.",
    "gliomorph.pipeline.runtime.watchdog": "Can end a job, but cannot change its outputs.",
}
SETTINGS_PACKAGE = ["gliomorph", "settings"]
# Jobs instantiate these sections with their defaults, so their fields are hashed too.
SECTIONS_WITH_HASHED_DEFAULTS = ("figures", "statistics")
LOG_METHODS = ("debug", "info", "warning", "error", "exception")
HASHED_EXCEPTION = "NotEstimable"  # Hashed: its message appears in tables and figures.


def _is_message(node: ast.AST) -> bool:
    """Return True if `node` is a docstring or a call to `log`."""
    match node:
        case ast.Expr(ast.Constant()):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("log"), method))):
            return method in LOG_METHODS
    return False


def _normalise_syntax(node: object) -> object:
    """Return `node` as nested tuples and lists, without docstrings, logging and error messages.

    Empty fields are omitted, because they differ between Python versions.
    """
    if isinstance(node, list):
        return [_normalise_syntax(item) for item in node if not _is_message(item)]
    if not isinstance(node, ast.AST):
        return node
    match node:
        case ast.Raise(ast.Call(ast.Name(error))) if error != HASHED_EXCEPTION:
            return ("Raise", error)
        case ast.Call(ast.Name(error)) if error.endswith("Error"):
            return ("Call", error)
    fields = [(name, _normalise_syntax(value)) for name, value in ast.iter_fields(node)]
    return (type(node).__name__, *(field for field in fields if field[1] not in (None, [])))


def _remove_declarations(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Return the logic of a settings module, without its imports and fields.

    A field's value is hashed as a job parameter, so a new key or default reruns no other job.
    """
    logic = []
    for node in statements:
        if isinstance(node, ast.ClassDef):
            node.body = [
                item
                for item in node.body
                if not isinstance(item, ast.AnnAssign) and not _is_message(item)
            ]
            if not node.body:
                continue
        if not isinstance(node, ast.Import | ast.ImportFrom):
            logic.append(node)
    return logic


def _iter_imports(tree: ast.AST, package: list[str]) -> Iterator[str]:
    """Yield the absolute dotted name of each import in `tree`, a module within `package`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent_package = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join([*parent_package, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def hash_source_file(path: str | Path) -> tuple[str, list[str]]:
    """Return the digest of the file at `path`, and the `gliomorph` modules that it imports.

    A file that is not Python is hashed by its bytes.
    """
    path = Path(path)
    if path.suffix != ".py":
        return compute_digest(path.read_bytes()), []
    tree = ast.parse(path.read_bytes(), path)
    package = (
        list(path.parent.relative_to(SCRIPTS_DIRECTORY).parts)
        if SCRIPTS_DIRECTORY in path.parents
        else []
    )
    names = [name.split(".") for name in _iter_imports(tree, package)]
    modules = {".".join(name[:n]) for name in names for n in range(1, len(name) + 1)}
    library_modules = [module for module in modules if module.startswith("gliomorph.")]
    if package == SETTINGS_PACKAGE and path.stem not in SECTIONS_WITH_HASHED_DEFAULTS:
        tree.body = _remove_declarations(tree.body)
        if path.stem == "__init__":  # It imports every section. A job hashes those that it uses.
            library_modules = [
                module for module in library_modules if not module.startswith("gliomorph.settings.")
            ]
    return compute_digest(_normalise_syntax(tree)), sorted(library_modules)


def _find_module_file(module: str) -> Path | None:
    """Return the source file of the dotted name `module`, or None if it is not a module."""
    base = SCRIPTS_DIRECTORY.joinpath(*module.split("."))
    return next(filter(Path.is_file, (base.with_suffix(".py"), base / "__init__.py")), None)


def find_import_closure(
    *roots: Path, list_imports: Callable[[Path], list[Path]] | None = None
) -> set[Path]:
    """Return `roots` and all library files that they import, directly or indirectly.

    `list_imports` returns the direct imports of a file. By default, the file is parsed.
    """
    list_imports = list_imports or (
        lambda path: list(filter(None, map(_find_module_file, hash_source_file(path)[1])))
    )
    visited, pending = set(), list(roots)
    while pending:
        if (path := pending.pop()) not in visited:
            visited.add(path)
            pending += list_imports(path)
    return visited


class CodeHasher:
    """Computes code hashes, reading each source file at most once."""

    def __init__(self) -> None:
        self.created_ns = time.time_ns()
        self.checksum_cache = ChecksumCache(str(SCRIPTS_DIRECTORY))
        self._exempt_files = set(map(_find_module_file, EXEMPT_MODULES))
        self._reader_version = str(self.checksum_cache.get_checksum(__file__))
        self._files: dict[Path, tuple[str, list[Path]]] = {}
        self._digests: dict[tuple[Path, ...], str] = {}

    def _get_file_entry(self, path: Path) -> tuple[str, list[Path]]:
        """Return the digest of the source file `path`, and the files that it imports directly."""
        if path not in self._files:
            digest, modules = self.checksum_cache.read_cached(
                path, hash_source_file, self._reader_version
            )
            self._files[path] = digest, list(filter(None, map(_find_module_file, modules)))
        return self._files[path]

    def list_hashed_files(self, *roots: Path) -> set[Path]:
        """Return `roots` and the modules that they import, except `EXEMPT_MODULES`."""
        files = find_import_closure(*roots, list_imports=lambda path: self._get_file_entry(path)[1])
        return {path for path in files if path not in self._exempt_files}

    def hash_code(self, *roots: Path) -> str:
        """Return the hash of `roots` and their imports, independent of the install location."""
        if roots not in self._digests:
            files = self.list_hashed_files(*roots)
            self._digests[roots] = compute_digest(
                sorted(self._get_file_entry(path)[0] for path in files)
            )
        return self._digests[roots]
