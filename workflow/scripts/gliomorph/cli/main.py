"""The entry point of the `gliomorph` command: argument parsing and dispatch."""

import argparse
import atexit
import gc
import os
import sys
from pathlib import Path

from gliomorph import __version__
from gliomorph.core.errors import InputError
from gliomorph.pipeline.snakemake_adapter.deferred_imports import defer_efficiency_report

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# In a wheel, the package contains the workflow. In a checkout, the workflow contains the package.
WORKFLOW_ROOT = (
    PACKAGE_DIRECTORY / "bundle"
    if (PACKAGE_DIRECTORY / "bundle").is_dir()
    else PACKAGE_DIRECTORY.parents[2]
)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gliomorph", description="From glioma MRI to the DF-λ phase map."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    descriptions = {
        "demo": "run the whole study on a small synthetic cohort",
        "check": "check every file, and print each scan's status",
        "run": "run the whole study on your data",
        "status": "list which results are current, out of date or missing, and why",
    }
    for name, description in descriptions.items():
        epilog = "Further arguments, such as a target or --config KEY=VALUE, go to Snakemake."
        subparser = subparsers.add_parser(name, help=description, epilog=epilog, allow_abbrev=False)
        if name in ("check", "run"):
            subparser.add_argument(
                "data", help="a directory of scans, a sample sheet, or a visit table of volumes"
            )
        if name == "status":
            subparser.add_argument("out", metavar="DIR", help="the parent of results/")
        else:
            default = "demo" if name == "demo" else None
            subparser.add_argument(
                "--out", required=name == "run", default=default, help="the parent of results/"
            )
        # Parsed here and merged, because Snakemake uses only the last --config or --configfile.
        subparser.add_argument(
            "--config", "-C", nargs="+", action="extend", default=[], metavar="KEY=VALUE"
        )
        subparser.add_argument(
            "--configfile", nargs="+", action="extend", default=[], metavar="FILE"
        )
        subparser.add_argument("--profile", help="`slurm`, or a Snakemake profile of your own")
    return parser


def build_snakemake_arguments(
    options: argparse.Namespace, unparsed_arguments: list[str]
) -> list[str]:
    """Return the targets, `unparsed_arguments`, Snakefile, and profile or default core count."""
    # Targets that were typed after --config.
    targets = [argument for argument in options.config if "=" not in argument]
    arguments = [*targets, *unparsed_arguments, "--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
    if options.profile:
        is_slurm = options.profile in ("slurm", "profiles/slurm")
        arguments += [
            "--profile",
            str(WORKFLOW_ROOT / "profiles" / "slurm") if is_slurm else options.profile,
        ]
    elif not any(
        argument.startswith(("-c", "--cores", "-j", "--jobs")) for argument in unparsed_arguments
    ):
        arguments += ["--cores", "all"]
    return arguments


def main() -> int:
    """Run the subcommand in `sys.argv`, and return the exit code."""
    options, unparsed_arguments = _build_parser().parse_known_args()
    # Imports and planning create many objects and little garbage. Collecting it then, and again at
    # exit, would take a third of a run with nothing to do. The adapter enables it before any job.
    gc.disable()
    atexit.register(gc.freeze)
    defer_efficiency_report()
    from gliomorph.cli import commands  # It loads Snakemake, which `--help` does not need.

    request = commands.CommandRequest(
        data=getattr(options, "data", None),
        output_directory=Path(os.path.abspath(os.path.expanduser(options.out)))
        if options.out
        else None,
        configfiles=options.configfile,
        config_pairs=[argument for argument in options.config if "=" in argument],
        snakemake_arguments=build_snakemake_arguments(options, unparsed_arguments),
    )
    try:
        if options.command == "demo":
            presets = [WORKFLOW_ROOT / f"config/{name}.yaml" for name in ("demo", "demo_analyses")]
            commands.run_study(request, presets)
        else:
            handlers = {
                "run": commands.run_study,
                "check": commands.check_inputs,
                "status": commands.print_status,
            }
            handlers[options.command](request)
    except (InputError, OSError) as error:
        sys.stdout.flush()
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0
