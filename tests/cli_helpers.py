"""Running the `gliomorph` command, and comparing a directory before and after it."""

import sys

from helpers import run_command

GLIOMORPH_ARGV = [
    sys.executable,
    "-c",
    "import sys, gliomorph.cli.main; sys.exit(gliomorph.cli.main.main())",
]


def run_gliomorph(*argv, **options):
    return run_command([*GLIOMORPH_ARGV, *map(str, argv)], **options)


def take_snapshot(directory):
    """Return the bytes and mtime of every file below `directory`, by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(p.relative_to(directory)): (p.read_bytes(), p.stat().st_mtime_ns) for p in files}


def read_directory(directory):
    return {name: data for name, (data, _) in take_snapshot(directory).items()}
