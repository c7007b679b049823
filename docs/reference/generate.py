"""Writes the reference pages in this directory from the code: python docs/reference/generate.py

Signatures are read from the source, so that the pages are the same under every version of Python.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

import htefs_core
from htefs_core import drawing, plots, testing, wording
from htefs_core.data import capabilities
from htefs_core.plugin_api import (
    declarations,
    design,
    featurizer,
    finding,
    hookspecs,
    inference,
    metric,
    monitor,
    protocols,
    reader,
    significance,
)
from htefs_core.plugin_api.function_plugins import get_signature
from htefs_plugins.benchmarks.results import Results
from htefs_plugins.commands import main
from htefs_plugins.commands.authoring.catalogue import (
    Description,
    describe_plugin,
    find_matching_entries,
    split_docstring,
)

NOTICE = "<!-- Written by generate.py from the code. Edit the code, then run that script. -->"
WIDTH = 100
NEXT_ARGUMENT, BREAK = re.compile(r", (?=\w+[:=]|\*)"), ",\n    "
CONTRACTS = (protocols, capabilities, metric, finding, design, featurizer, inference, monitor, reader, significance)
CONSTANTS = {
    "TREATMENT": "The treatment's node, 0.",
    "OUTCOME": "The outcome's node, 1.",
    "Array": "A NumPy array, in annotations.",
    "Role": "The roles that a `Verdict` can give, in annotations.",
    "hookimpl": "Marks a plugin module's [hook](hooks.md).",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines]) if lines else ""


def as_code(text: str | None) -> str:
    return f"`{text}`" if text else ""


def signature(function: ast.FunctionDef, name: str) -> str:
    arguments = re.sub(r"^(self|cls)(, |$)|: Any\b", "", ast.unparse(function.args))
    returns = ast.unparse(function.returns) if function.returns and function.name != "__init__" else None
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    return (
        f"{name}: {returns}" if "property" in decorators else f"{name}({arguments}){f' -> {returns}' * bool(returns)}"
    )


def members(definition: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Each public field and method, with its docstring."""
    for node, following in pairwise([*definition.body, None]):
        remark = following.value.value if isinstance(following, ast.Expr) else ""
        if isinstance(node, ast.FunctionDef) and (node.name == "__call__" or not node.name.startswith("_")):
            yield signature(node, node.name), ast.get_docstring(node) or ""
        elif isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            default = f" = {ast.unparse(node.value)}" if node.value else ""
            if default.startswith(" = field("):
                default = " = ..." if re.search("(default|factory)=", default) else ""
            yield f"{node.target.id}: {ast.unparse(node.annotation)}{default}", remark
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node), remark


def definition(thing: Any) -> Iterator[str]:
    """The section on a class or a function."""
    (node,) = ast.parse(inspect.getsource(thing)).body
    prose, meanings = split_docstring(thing) if ast.get_docstring(node) else ("", {})
    yield f"### {thing.__name__}"
    for call in [node, *node.body]:
        if isinstance(call, ast.FunctionDef) and (call is node or call.name == "__init__"):
            whole = signature(call, thing.__name__)
            yield f"```text\n{whole if len(whole) <= WIDTH else NEXT_ARGUMENT.sub(BREAK, whole)}\n```"
    yield prose
    yield table(["Name", "Meaning"], [(as_code(name), meaning) for name, meaning in meanings.items()])
    if isinstance(node, ast.ClassDef) and thing is not Results:  # its other members serve the report
        rest = [(as_code(head), doc) for head, doc in members(node) if head.partition(":")[0] not in meanings]
        yield "\n".join(f"- {head}: {' '.join(doc.split())}" if doc else f"- {head}" for head, doc in rest)


def public(module: Any) -> list[Any]:
    things = [getattr(module, name) for name in sorted(module.__all__) if name not in CONSTANTS]
    return [thing for thing in things if not inspect.ismodule(thing)]


def defined_in(module: Any) -> list[Any]:
    things = (thing for name, thing in vars(module).items() if not name.startswith("_"))
    return [thing for thing in things if callable(thing) and inspect.getmodule(thing) is module]


def api_page() -> Iterator[str]:
    yield "# Python API"
    first = [
        htefs_core.HTEFS,
        htefs_core.load,
        htefs_core.read_table,
        htefs_core.read_codebook,
        htefs_core.compare,
        Results,
        htefs_core.register,
        htefs_core.build,
    ]
    errors = [thing for thing in public(htefs_core) if isinstance(thing, type) and issubclass(thing, Exception)]
    rest = [t for t in public(htefs_core) if t not in first + errors and inspect.getmodule(t) not in CONTRACTS]
    yield (
        "Import these from `htefs_core`, unless a section names another module. `Results` is only ever returned. The\n"
        "contracts of plugins are under [Hooks and contracts](hooks.md)."
    )
    for title, lead, things in [
        ("Fitting and comparing", "", first),
        ("Errors", "", errors),
        ("Plots", f"In `htefs_core.plots`. {plots.__doc__}", public(plots)),
        ("What plugins work with", table(["Name", "Meaning"], [(as_code(k), v) for k, v in CONSTANTS.items()]), rest),
        (
            "Words for an analysis",
            f"In `htefs_core.wording`. {wording.__doc__}",
            [wording.count, *defined_in(wording)],
        ),
        ("Pictures for an analysis", f"In `htefs_core.drawing`. {drawing.__doc__}", defined_in(drawing)),
        ("Testing a plugin", "In `htefs_core.testing`.", public(testing)),
    ]:
        yield from (f"## {title}", lead)
        for thing in things:
            yield from definition(thing)


def hooks_page() -> Iterator[str]:
    yield "# Hooks and contracts"
    yield (
        "A plugin is an entry point in the group `htefs`, named `kind.name`. Its module has the hook of its kind,\n"
        "marked with `@hookimpl`. The hook returns a class or a function, whose keyword arguments are the plugin's\n"
        "parameters and whose result meets the contract. [Write a plugin](../tutorials/plugin.md) shows one."
    )
    rows = []
    for kind in hookspecs.KINDS:
        hook = getattr(hookspecs, f"htefs_{kind}")
        contract = re.findall(r"\w+", get_signature(hook).return_annotation)[-1]
        page = "api.md" if kind in ("recipe", "stage") else ""
        link = "`click.Command`" if kind == "command" else f"[`{contract}`]({page}#{contract.lower()})"
        rows.append((f"`{hook.__name__}`", link, hook.__doc__))
    yield table(["Hook", "Contract", "Job"], rows)
    yield from ("## Optional attributes", *definition(declarations.Declarations), "## Contracts and values")
    for module in CONTRACTS:
        for thing in defined_in(module):
            yield from definition(thing)


def cli_page() -> Iterator[str]:
    yield from ("# Command line", f"{main.help} A mistake that you can mend is one message and exit status 2.")
    for name in htefs_core.installed("command"):
        context = click.Context(main.get_command(click.Context(main), name))
        command = context.command
        yield f"## htefs {name}"
        yield f"```text\n{' '.join(['htefs', name, *command.collect_usage_pieces(context)])}\n```"
        yield inspect.cleandoc(command.help).replace("\b\n", "")
        records = [one.get_help_record(context) for one in command.params if isinstance(one, click.Option)]
        yield table(["Option", "Meaning"], [(as_code(flags), meaning) for flags, meaning in records])


def plugins_page() -> Iterator[str]:
    yield "# Plugins"
    yield (
        "These come with htefs; `htefs plugins` also lists those that you have added. Names ignore case, spaces, `-`\n"
        "and `_`. Give parameters as `cmb:alpha=0.01`, or in Python and TOML as a table with the key `name`."
    )
    shipped = [describe_plugin(entry) for entry in find_matching_entries("htefs")[0]]
    by_kind = {kind: [one for one in shipped if one.kind == kind] for kind in hookspecs.KINDS}
    links = {kind: ", ".join(f"[{p.name}](#{kind}-{p.name})" for p in plugins) for kind, plugins in by_kind.items()}
    yield table(["Kind", "Names"], links.items())
    for kind, plugins in by_kind.items():
        yield from (f"## Kind: {kind}", getattr(hookspecs, f"htefs_{kind}").__doc__)
        for plugin in plugins:
            yield from plugin_section(plugin)


def plugin_section(plugin: Description) -> Iterator[str]:
    yield from (f"### {plugin.kind} {plugin.name}", plugin.purpose, plugin.details)
    yield "\n".join(f"- {label}: {value}" for label, value in plugin.facts.items())
    rows = [(as_code(one.name), as_code(one.default) or "required", one.meaning) for one in plugin.parameters]
    yield table(["Parameter", "Default", "Meaning"], rows)


def pages() -> dict[str, str]:
    writers = {"api.md": api_page, "hooks.md": hooks_page, "cli.md": cli_page, "plugins.md": plugins_page}
    blocks = {name: [*filter(None, map(str.strip, write())), NOTICE] for name, write in writers.items()}
    return {name: "\n\n".join(page) + "\n" for name, page in blocks.items()}


if __name__ == "__main__":
    for file_name, text in pages().items():
        Path(__file__).with_name(file_name).write_text(text, encoding="utf-8", newline="\n")
