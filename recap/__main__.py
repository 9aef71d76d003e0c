"""`python -m recap`, which puts the working directory first on the module path."""

from recap.core.console import run_command
from recap.core.extensions import refuse_shadowing_modules

run_command(refuse_shadowing_modules)

from recap.cli import main  # noqa: E402

main()
