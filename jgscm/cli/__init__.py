"""The `jgscm` command. Modules that need JAX are imported when a command runs, so that help comes at once."""

import sys
from collections.abc import Sequence

import typer

from jgscm.cli.discover import discover
from jgscm.cli.explain import explain
from jgscm.cli.fit import fit
from jgscm.cli.sample import sample
from jgscm.cli.show import show
from jgscm.cli.simulate import simulate
from jgscm.cli.solve import solve
from jgscm.cli.table_options import in_command_words
from jgscm.cli.terminal import Exit, interruptible, tell

app = typer.Typer(
    help="Where a system settles under an intervention, and which system made the data.\n\n\b\nExample:\n"
    "  jgscm sample model.xml --do S=1.5 --vary 0.2 -n 1000000 -o draws.parquet\n  jgscm discover data.csv",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (show, solve, sample, simulate, explain, fit, discover):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with interruptible():
            code = app(list(arguments) or ["--help"], prog_name="jgscm", standalone_mode=False)
    except typer.TyperException as error:
        return _failed(f"{error.format_message().rstrip('.')}. See --help.", Exit.BAD_INPUT)
    except MemoryError as error:
        shortfall = error.args[0] if isinstance(error, ValueError) else "Out of memory."  # a refusal is both
        return _failed(f"{shortfall} Ask for fewer draws, doses or times, or fewer variables with --only.", Exit.FAILED)
    except ValueError as error:
        message = in_command_words(str(error)).replace(".with_exogenous()", "--set").replace(".do()", "--do")
        return _failed(message, Exit.BAD_INPUT)
    except OSError as error:
        return _failed(str(error), Exit.FAILED)
    return _failed("Interrupted.", code) if code == Exit.INTERRUPTED else int(code or Exit.OK)


def _failed(message: str, code: int) -> int:
    tell(message)
    return int(code)
