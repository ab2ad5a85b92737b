"""The code hash and the checksum cache."""

import os

import pytest

from gliomorph.pipeline.cache import checksum_cache, code_hash
from gliomorph.pipeline.cache.checksum_cache import ChecksumCache
from gliomorph.pipeline.cache.code_hash import (
    SCRIPTS_DIRECTORY,
    find_import_closure,
    hash_source_file,
)

SOURCE = '''"""A module."""
def f(x):
    """A function."""
    log.info("got %d", x)
    if x < 0:
        raise InputError(f"{x} is negative")
    if not x:
        raise NotEstimable("no events")
    return x * 2, "mm"
'''


@pytest.mark.parametrize(
    ("old", "new", "is_hashed"),
    [
        ("x * 2,", "(x  *  2),", False),
        ('"mm"', "'mm'  # The unit.", False),
        ("A function.", "Doubles.", False),
        ('    """A function."""\n', "", False),
        ("{x} is negative", "Give a size above 0, not {x:g}.", False),
        ("got %d", "received %d", False),
        ("x * 2", "x * 2.0", True),
        ("x * 2", "x * 0", True),
        ("x < 0", "x <= 0", True),
        ('"mm"', '"cm"', True),
        ("InputError", "KeyError", True),
        ("no events", "no deaths", True),  # This message appears in the tables.
    ],
)
def test_hash_source_file_edit_changes_hash_only_if_behaviour_changes(
    tmp_path, old, new, is_hashed
):
    (tmp_path / "a.py").write_text(SOURCE)
    (tmp_path / "b.py").write_text(SOURCE.replace(old, new))
    assert (hash_source_file(tmp_path / "a.py") != hash_source_file(tmp_path / "b.py")) == is_hashed


@pytest.mark.parametrize(
    "line",
    [
        "import gliomorph.stage.used",
        "import gliomorph.stage.used as short",
        "from gliomorph.stage import used",
        "from gliomorph.stage.used import (\n    name,\n)",
        "from . import used",
        "from .used import name",
        "from ..stage.used import name",
        "def late():\n    from .used import name",
    ],
)
def test_find_import_closure_each_import_form_is_followed(tmp_path, monkeypatch, line):
    monkeypatch.setattr(code_hash, "SCRIPTS_DIRECTORY", tmp_path)
    stage = tmp_path / "gliomorph/stage"
    stage.mkdir(parents=True)
    for name, text in {"__init__": "", "used": "", "unused": "", "user": line}.items():
        (stage / f"{name}.py").write_text(text)
    assert {path.stem for path in find_import_closure(stage / "user.py")} == {
        "__init__",
        "used",
        "user",
    }


def test_find_import_closure_training_excludes_measures_and_statistics():
    files = find_import_closure(SCRIPTS_DIRECTORY / "train_autoencoder.py")
    assert SCRIPTS_DIRECTORY / "gliomorph/autoencoder/training.py" in files
    assert SCRIPTS_DIRECTORY / "gliomorph/core/measures.py" not in files
    assert not {path.parent.name for path in files} & {"statistics", "figures", "report"}
    # Training on tumours uses these two modules to select the region of its frames.
    shape_modules = {path.stem for path in files if path.parent.name == "shape"}
    assert shape_modules <= {"__init__", "specks", "trajectory_region"}


def test_checksum_cache_unchanged_file_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(checksum_cache, "TIMESTAMP_RESOLUTION_NS", 0)
    path, reads = tmp_path / "scan", []

    def read_through_cache():
        cache = ChecksumCache("study")
        text = cache.read_cached(path, lambda path: reads.append(path) or path.read_text())
        cache.save_entries()
        return text

    assert read_through_cache() is None
    path.write_text("one")
    assert (read_through_cache(), read_through_cache(), len(reads)) == ("one", "one", 1)
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The same size, and the same mtime.
        path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_through_cache() == "two"
    next((tmp_path / "cache/gliomorph").iterdir()).write_text("")
    assert read_through_cache() == "two"
