"""The settings reference, generated from the schema: `python -m recap.core.settings.reference > docs/settings.md`."""

import json
from collections.abc import Iterator
from enum import Enum
from typing import Literal, get_args, get_origin

from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.schema import Section, Settings

_INTRODUCTION = """\
# Settings

Generated from the schema. A preset changes these defaults, and `--set KEY=VALUE` changes a preset; `null` clears an
optional value. `recap settings --preset NAME` prints a preset as TOML, which `--preset FILE.toml` reads.
A setting that would do nothing beside the others is refused.
"""


def _choices(annotation: object) -> tuple[str, ...]:
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return tuple(member.value for member in annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _rows(section: Section, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Key, default and description. A subclass that only changes a default keeps its parent's description."""
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from _rows(value, f"{prefix}{name}.")
            continue
        inherited = (getattr(each, "model_fields", {}).get(name) for each in (*type(section).__mro__, Settings))
        description = next(each.description for each in inherited if each and each.description)
        if len(choices := _choices(field.annotation)) > 1:
            description += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        yield prefix + name, json.dumps(value), description


def reference() -> str:
    lines, listed = [_INTRODUCTION], set()
    for title, settings, note in (
        ("RECAP", Settings(), ""),
        (
            "HC-LLM",
            HcllmSettings(),
            "Settings that it shares with RECAP are listed only where their default differs.\n",
        ),
    ):
        lines += [f"## {title}\n", *([note] if note else []), "|Setting|Default|Meaning|", "|---|---|---|"]
        for key, default, description in _rows(settings):
            if (key, default) not in listed:
                lines.append(f"|`{key}`|`{default}`|{description}|")
                listed.add((key, default))
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
