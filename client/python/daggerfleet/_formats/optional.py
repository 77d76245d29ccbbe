"""Imports the libraries that only some formats need."""

from importlib import import_module
from typing import Any

from daggerfleet.errors import Error


def import_optional(module_name: str, extra: str) -> Any:
    """Imports a dependency, or raises Error with the name of the package extra that has it."""
    try:
        return import_module(module_name)
    except ImportError:
        raise Error(f"this format needs {module_name}, from the SDK's extra [{extra}]") from None
