"""Keeps Snakemake from importing pandas, which it needs only for Slurm's efficiency report."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

REPORT_MODULE = "snakemake_executor_plugin_slurm.efficiency_report"


def defer_efficiency_report() -> None:
    """Replace `REPORT_MODULE` with a proxy that imports it when one of its functions is called.

    Call this before Snakemake is imported, because that imports every executor plugin.
    """
    proxy = ModuleType(REPORT_MODULE)

    def get_function(name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call_function(*arguments: Any, **options: Any) -> Any:
            if sys.modules[REPORT_MODULE] is proxy:
                del sys.modules[REPORT_MODULE]
            return getattr(import_module(REPORT_MODULE), name)(*arguments, **options)

        return call_function

    vars(proxy)["__getattr__"] = get_function
    sys.modules.setdefault(REPORT_MODULE, proxy)
