"""`htefs fit`: from a file to the effects."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from htefs_core import hookimpl
from htefs_core.errors import InputError, suggest_choices
from htefs_core.plugin_api.hookspecs import SLOTS

from .progress import progress

if TYPE_CHECKING:
    from htefs_core.data.result import Result
    from htefs_plugins.plans.reading import Plan

    from .fit_job import FitJob

FILE = click.Path(path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)

OUT_HELP = "Write report.html, result.json, effects.csv, paper/, plan.toml and model.htefs here."
NOT_PLAN_FLAGS = (
    *("plan", "show_prompt", "ask", "parquet", "as_json", "verbose", "query"),
    *("only", "ignore", "categorical"),
)
"""The flags that only affect input and output, or that a plan stores on the lines of its columns."""


class ModelOption(click.Option):
    """A flag whose value goes unchanged to the parameter of `HTEFS` with the same name."""


class VectorOption(click.Option):
    """A flag that names the column for the per-row argument of the fit with the same name."""


def _require_single_column(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """click would keep the last value of a repeated flag and drop the others."""
    if len(set(values)) > 1:
        raise click.BadParameter(f"it takes one column, but was given {', '.join(map(repr, values))}.", param=option)
    return values[0] if values else None


def _list_plan_flags(command: click.Command) -> list[str]:
    """The flags that a plan stores as they were typed. A path is never among them."""
    options = [option for option in command.params if type(option) is click.Option]
    return [one.name for one in options if one.name not in NOT_PLAN_FLAGS and not isinstance(one.type, click.Path)]


def _load_plan(context: click.Context, _: click.Parameter, path: Path | None) -> Plan | None:
    """Make the plan's vectors and flags the defaults of the other flags."""
    if path is None:
        return None
    from htefs_plugins.plans.reading import Plan

    plan = Plan.load(path)
    vector_flags = [option.name for option in context.command.params if isinstance(option, VectorOption)]
    vectors: dict[str, list[Any]] = {}
    for role, value in plan.vectors.items():
        name, _separator, arm = role.partition(" of ")  # as in "propensity of B"
        vectors.setdefault(name, []).append(f"{arm}={value}" if arm else value)
    for entries, names in ((vectors, vector_flags), (plan.flags, ["outcome", *_list_plan_flags(context.command)])):
        for name in sorted(entries.keys() - names):
            raise InputError(f"The plan {path} has the unknown key {name!r}. {suggest_choices(name, names)}")
    context.default_map = vectors | plan.flags  # Several outcomes are among the flags.
    return plan


add_model_option = partial(click.option, cls=ModelOption)
add_vector_option = partial(
    click.option, cls=VectorOption, metavar="COLUMN", multiple=True, callback=_require_single_column
)
add_columns_option = partial(click.option, metavar="COLUMNS", multiple=True)


def _add_slot_options(function: Callable[..., None]) -> Callable[..., None]:
    for slot in reversed(list(SLOTS)):
        function = add_model_option(f"--{slot}", metavar="NAME", help=f"Replaces the recipe's {slot} plugin.")(function)
    return function


@click.command("fit")
@click.argument("data")
@add_vector_option("--treatment", "-t", required=True, help="Who was treated.")
@add_vector_option("--outcome", "-y", required=True, callback=None, help="May be repeated. A/B is a ratio of two.")
@add_model_option("--control", metavar="VALUE", help="The control arm. Each other arm is compared with it.")
@add_model_option("--treated", metavar="VALUE", help="The one arm to compare with the control.")
@add_model_option("--treatment-type", metavar="TYPE", default="auto", help="Read the treatment as: auto, arms or dose.")
@click.option("--codebook", metavar="FILE", type=FILE, help="Two columns: each column's name, and what it means.")
@click.option("--plan", metavar="FILE", type=FILE, is_eager=True, callback=_load_plan, help="Repeat this plan's fit.")
@add_model_option("--study", metavar="TEXT", help="One sentence on the study, for the language model.")
@add_model_option("--language-model", metavar="NAME", help="Ask this model about timing. It is sent no cell.")
@click.option("--show-prompt", is_flag=True, help="Print what a language model would be sent, and stop.")
@add_model_option("--timing", metavar="NAME", multiple=True, help="A source of timing to use. The default is all.")
@click.option(
    "--ask/--no-ask", default=None, help="Ask about doubtful timing. On a terminal, the default if it matters."
)
@add_columns_option("--pre", help="Known to come before the treatment.")
@add_columns_option("--post", help="Known to come after the treatment.")
@add_columns_option("--adjust", help="Always adjusted for, as an analysis plan may demand.")
@add_columns_option("--only", help="Use no other columns, but for those named in other flags.")
@add_columns_option("--ignore", help="Not to be used at all.")
@add_columns_option("--categorical", help="Numbers that are codes, such as those of shops.")
@click.option("--missing", metavar="COLUMNS=VALUES", multiple=True, help="Missing value codes: score=-1, price=none.")
@add_columns_option("--unlabelled", help="Stata, SPSS or SAS columns to read as their numbers, not their labels.")
@add_model_option("--randomized", is_flag=True, help="The treatment was assigned at random.")
@click.option("--allocation", metavar="SHARES", help="A trial's planned shares: 90/10, control first, or A=2,B=1.")
@add_vector_option("--weights", help="Sampling weights.")
@add_vector_option("--groups", help="Rows that belong together, such as one person's.")
@add_vector_option("--counts", help="How many rows of the long table each row stands for.")
@add_vector_option("--assigned", help="Who was offered the treatment, where not all of them took it.")
@add_vector_option("--event", help="Whose time ended in the event, or the outcome's event label.")
@add_model_option("--event-value", metavar="VALUE", help="The value of the event column that marks the event.")
@add_vector_option("--entry", help="For a time to an event, when each row came under observation.")
@add_vector_option("--propensity", callback=None, help="If known: a column or a number; for several arms, ARM=COLUMN.")
@add_model_option("--outcome-model", metavar="NAME", help="Replaces the outcome model: linear, boosted or forest.")
@add_model_option("--propensity-model", metavar="NAME", help="Replaces the propensity model, likewise.")
@add_model_option("--horizon", type=float, help="For a time to an event, the time up to which it counts.")
@add_model_option("--blank-outcome", metavar="VALUE", help="The number that a blank outcome stands for, or dropout.")
@add_model_option("--after", metavar="COLUMN", help="Before/after: the treated group is treated only afterwards.")
@add_model_option("--population", metavar="NAME", default="all", help="Average over: all, treated, control or overlap.")
@add_columns_option("--by", help="Give the effect in the subgroups of each.")
@click.option("--cost", multiple=True, help="Of treating a row: a number or a column. ARM=COST sets one arm's.")
@click.option("--budget", help="The share of the rows that may be treated, as 0.3 or 30%.")
@click.option("--spend", metavar="AMOUNT", help="A budget in money. Without it, --cost is in the outcome's units.")
@click.option("--lower-is-better", is_flag=True, help="The outcome is a harm, such as death or churn.")
@click.option("--query", metavar="SQL", help="The SELECT to run, if DATA is a database URL or file.")
@click.option("--sheet", metavar="NAME", help="The sheet of DATA, if it is a workbook with several.")
@click.option("--predict", metavar="NEW", type=FILE, help="Also give the effect for each row of this file.")
@click.option("--out", metavar="DIR", type=DIRECTORY, help=OUT_HELP)
@click.option("--parquet", is_flag=True, help="Write the rows' effects as Parquet, not CSV.")
@click.option("--verbose", "-v", is_flag=True, help="Print every column and every check, in place of one screen.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@add_model_option("--seed", "random_state", default=0, show_default=True, help="The same seed gives the same answer.")
@add_model_option("--recipe", metavar="NAME", default="auto", show_default=True, help="See `htefs plugins`.")
@_add_slot_options
@click.pass_context
def command(context: click.Context, /, as_json: bool, **flags: Any) -> None:
    """Estimate the effect of a treatment from a table.

    DATA is a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file, or a database URL, with a row per unit. Leave every
    column in: those that came after the treatment are found and dropped. COLUMNS are names or patterns such as '*_d7',
    separated by commas. A plugin takes parameters as in cmb:alpha=0.01.
    """
    job, result = run_fit(context)
    with progress():
        answer, csv_blocks = job.write_outputs(result, as_json)
    if csv_blocks is None:
        print_text(answer)
    else:
        click.echo(answer, err=True)
        for block in csv_blocks:
            click.echo(block, nl=False)


def run_fit(context: click.Context) -> tuple[FitJob, Result]:
    """Fit, and fit again with the user's answers to the checklist."""
    flags = context.params
    if flags["show_prompt"]:
        print_text(create_job(context).format_prompts())
        context.exit()
    with progress():
        from .prompts import ask_for_timing, is_interactive

        job = create_job(context)
        result = job.fit()
    should_ask = flags["ask"]
    if should_ask is None:
        should_ask = flags["plan"] is None and bool(result.selection.readings) and is_interactive()
    if should_ask and (answers := ask_for_timing(result)):
        with progress():
            return job, job.refit(result, answers)
    return job, result


def create_job(context: click.Context) -> FitJob:
    """The job for the parsed flags of `htefs fit`."""
    from htefs_plugins.tables.readers.reading import open_source

    from .columns import split_names
    from .fit_job import FitJob

    flags = context.params
    names = [option.name for option in context.command.params if isinstance(option, ModelOption)]
    options = {name: None if flags[name] == () else flags[name] for name in names}
    if plan := flags["plan"]:
        typed = [name for name in names if context.get_parameter_source(name) is ParameterSource.COMMANDLINE]
        options |= plan.get_options({name: options[name] for name in typed})
    vector_flags = [option.name for option in context.command.params if option.callback is _require_single_column]
    vector_flags.insert(1, "outcome")
    plan_flags = {name: flags[name] for name in _list_plan_flags(context.command)}
    source = open_source(flags["data"], flags["sheet"], split_names(flags["unlabelled"]), query=flags["query"])
    job_type = FitJob
    if len(flags["outcome"]) > 1 or "/" in flags["outcome"][0]:
        from .fit_scorecard_job import ScorecardJob

        job_type = ScorecardJob
    return job_type(source, flags, options, vector_flags, plan_flags, flags.get("out"), flags.get("predict"))


def print_text(text: str) -> None:
    """Print `text`, with an escape sequence for each character that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


@hookimpl
def htefs_command() -> click.Command:
    return command
