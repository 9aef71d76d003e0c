"""One file or folder a format, found by its name: mimic_cxr.py is `mimic-cxr`. `recap.prepare` says how to add one."""

import pkgutil
from importlib import import_module
from pathlib import Path

from recap.core.errors import RecapError, unknown_name
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Source


def format_names() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def format_named(format_name: str) -> str:
    name = format_name.strip().lower().replace("_", "-")
    if name not in format_names():
        raise unknown_name("format", format_name, format_names())
    return name


def read_source(format_name: str, source: Path, options: ReaderOptions) -> Source:
    name = format_named(format_name)
    reader = import_module(f"{__name__}.{name.replace('-', '_')}")
    if refused := [_flag(option) for option in options.given() if option not in reader.ACCEPTS]:
        accepted = ", ".join(sorted(map(_flag, reader.ACCEPTS)))
        raise RecapError(f"The format {name} has no use for {', '.join(refused)}. Leave that out; it takes {accepted}.")
    return reader.read(source, options)


def _flag(option: str) -> str:
    return "--column" if option == "columns" else f"--{option.replace('_', '-')}"
