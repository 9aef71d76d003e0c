"""The user's own Python code: classes and functions, as `module:name` or `path/file.py:name`, and clashes of names."""

import importlib
import importlib.util
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.files import digest_file

_NAME = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<class>[^\W\d]\w*)")


def refuse_shadowing_modules() -> None:
    """A script's own folder comes first on the module path, so its stage1.py would be imported in place of ours."""
    root = Path(__file__).resolve().parents[2]
    for name in ("graph_builder", "stage1", "stage2"):
        found = importlib.util.find_spec(name)
        # A plain folder, such as a run's stage1/, has no origin and hides none of our modules.
        if found and found.origin and Path(found.origin).resolve().parent != root / name:
            raise RecapError(f"{found.origin} hides recap's own package {name}. Rename it, or move it elsewhere.")


def is_extension(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def require_trust(encoder: str, model: Path, *, trust_code: bool) -> None:
    if is_extension(encoder) and not trust_code:
        raise RecapError(
            f"The model in {model} would run the Python code {encoder}. "
            "If you trust that file, add --trust-code (in Python, trust_code=True)."
        )


def _source(name: str) -> tuple[Path, str]:
    """The file, found without running it, and the class's name. A module may lie in the working directory."""
    named = _NAME.fullmatch(name)
    if named is None:
        raise RecapError(f"{name!r} does not name a class. Write module:Class or path/file.py:Class.")
    module = named["module"]
    path = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py").expanduser()
    if not path.is_file() and "/" not in module:  # A saved model keeps the file's name without its folder.
        try:
            found = importlib.util.find_spec(module.removesuffix(".py"))
        except (ImportError, ValueError):
            found = None
        path = Path(found.origin) if found and found.origin else path
    if not path.is_file():
        raise RecapError(
            f"The module of {name} is neither in {Path.cwd()} nor installed. Check the name, or add its folder to "
            "PYTHONPATH."
        )
    return path.resolve(), named["class"]


def source_digest(name: str) -> str:
    """So that a run notices when the file was edited."""
    return digest_file(_source(name)[0])


@cache
def _execute(path: Path, digest: str) -> Any:
    specification = importlib.util.spec_from_file_location(f"recap_extension_{digest}", path)
    assert specification is not None and specification.loader is not None  # It is a Python file.
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    sys.path.append(str(path.parent))  # For the file's own neighbours.
    specification.loader.exec_module(module)
    return module


def _load(name: str) -> tuple[Any, Path, str]:
    """Runs the file. An exception in it keeps its traceback, which its author needs."""
    path, class_name = _source(name)
    module_name = name.rpartition(":")[0]
    in_package = (path.parent / "__init__.py").exists() and not module_name.endswith(".py")
    if in_package:
        sys.path.append(str(Path.cwd()))
    module = importlib.import_module(module_name) if in_package else _execute(path, digest_file(path))
    return getattr(module, class_name, None), path, class_name


def load_function(name: str) -> Any:
    found, path, function_name = _load(name)
    if isinstance(found, type) or not callable(found):
        raise RecapError(f"{path} has no function named {function_name}. docs/extending.md has an example.")
    return found


def load_extension(name: str) -> Any:
    from torch import nn

    found, path, class_name = _load(name)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise RecapError(f"{path} has no torch.nn.Module named {class_name}. docs/extending.md has examples.")
    return found
