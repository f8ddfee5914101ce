"""Lay out --help: commands by task, options by purpose, and examples last."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

from hessflow.cli.commands import COMMANDS, TASKS
from hessflow.cli.options import headings_of


class CommandsByTask(TyperGroup):
    """Lists the commands under their tasks, each with the whole of its summary."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(n.ljust(width), self.commands[n].help) for n in names])


class CommandWithExamples(TyperCommand):
    """Puts the options of each group under its heading, and ends with examples."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Name the arguments, then the options that cannot be left out."""
        arguments = [_argument_name(each) for each in self.params if _is_argument(each)]
        needed = [each for each in self.params if each.required and not _is_argument(each)]
        return [*arguments, *(f"{n.opts[0]} {n.metavar}" for n in needed), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings = headings_of(COMMANDS[ctx.info_name].function)
        sections = defaultdict[str, list](list, {"Arguments": [], "Options": []})
        parameters: list[Any] = sorted(self.get_params(ctx), key=lambda each: not each.required)
        for each in parameters:
            if not _is_argument(each):
                heading = "Options" if each.required else headings.get(each.name, "Options")
                sections[heading].append(each.get_help_record(ctx))
        sections["Arguments"] = [
            (_argument_name(each), each.help) for each in parameters if _is_argument(each)
        ]
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        examples = COMMANDS[ctx.info_name].examples
        with formatter.section("Examples" if examples[1:] else "Example"):
            for each in examples:  # not wrapped, so that it can be copied
                formatter.write(f"  hessflow {ctx.info_name} {each}".rstrip() + "\n")


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _argument_name(argument: Any) -> str:
    name = argument.metavar or argument.name.upper()
    return name if argument.required or name.startswith("[") else f"[{name}]"
