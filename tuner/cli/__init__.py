"""The command line. Each command is a thin layer over a function that Python can call too."""

import sys

import typer

from tuner import interrupts, machine
from tuner.cli import commands, listing, serving
from tuner.cli.flags import command
from tuner.cli.output import complain
from tuner.errors import InputError, SearchError

app = typer.Typer(
    help="Pareto fronts of accuracy, exposure, fairness and sparsity for recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(command(commands.search))
app.command()(command(commands.resume, argument="run"))
app.command()(command(commands.mirror, argument="run"))
app.command()(command(commands.fit))
app.command()(command(commands.evaluate))
app.command()(command(commands.data, argument="data"))
app.command()(command(commands.report, argument="run"))
app.command()(command(commands.compare, argument="run"))
app.command()(command(serving.export, argument="run"))
app.command()(command(serving.recommend, argument="export"))
app.command()(command(serving.similar, argument="export"))
app.command()(command(serving.refresh, argument="export"))
app.command()(command(commands.audit))
app.command("list")(listing.listing)


def main() -> None:
    machine.take_over_process()
    try:
        app(prog_name="tuner")
    except (InputError, SearchError, OSError) as error:
        if interrupts.requested():  # which a library has turned into an error of its own
            sys.exit(130)
        if isinstance(error, OSError) and error.filename:
            complain(
                f"Error: {error.filename}: {error.strerror}. Mend that, or name another place."
            )
        else:
            complain(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
