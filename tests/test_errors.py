"""Remedies: each interface gets advice in its own terms, and can follow it."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from ase.build import molecule
from ase.io import write
from typer.main import get_command

import hessflow
from hessflow import errors
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.cli import app
from hessflow.errors import CommandLineWording, PageWording, Wording, action, setting, worded_for
from hessflow.jobs.vasp import OC20SetGenerator
from hessflow.readers.runs import ImportOptions

SOURCE = Path(hessflow.__file__).parent
OPTIONS = {
    name: {word for each in command.params for word in (*each.opts, *each.secondary_opts)}
    for name, command in get_command(app).commands.items()
}
ALL_OPTIONS = set().union(*OPTIONS.values())
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# Servers and workers are started by commands alone, so Python has no keywords for them.
ONLY_FOR_COMMANDS = ("dashboard/server.py", "campaign/supervisor.py", "campaign/launchpad.py")


def syntax_outside_cli():
    for file in sorted(SOURCE.rglob("*.py")):
        name = file.relative_to(SOURCE).as_posix()
        if not name.startswith("cli/") and name != "errors.py":
            yield name, list(ast.walk(ast.parse(file.read_text())))


def remedies(wording):
    """Each call of `setting` or `action` in the source, worded with X for what is not literal."""

    def value(node):
        return node.value if isinstance(node, ast.Constant) else "X"

    for file, nodes in syntax_outside_cli():
        for call in nodes:
            name = getattr(getattr(call, "func", None), "id", None)
            if name in ("setting", "action"):
                keywords = {each.arg: value(each.value) for each in call.keywords if each.arg}
                with worded_for(wording):
                    text = getattr(errors, name)(*map(value, call.args), **keywords)
                yield file, text


def keywords_of(function):
    found = set(inspect.signature(function).parameters)
    if hasattr(function, "make"):
        found |= keywords_of(function.make)
    if found & {"options", "conditions", "filters"}:
        found |= {*Conditions.model_fields, *ReactionOptions.model_fields, "adsorbate", "labels"}
        found |= keywords_of(ImportOptions)
    return found


def test_no_message_outside_the_command_line_spells_an_option_or_a_command():
    command = re.compile(rf"(?:hessflow |`)(?:{'|'.join(OPTIONS)})\b")
    spelt = []
    for file, nodes in syntax_outside_cli():
        docstrings = [each.value for each in nodes if isinstance(each, ast.Expr)]
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                text = str(node.value)
                if command.search(text) or ALL_OPTIONS.intersection(OPTION.findall(text)):
                    spelt.append(f"{file}:{node.lineno}")
    assert not spelt


def test_the_command_line_has_all_that_remedies_name():
    found = list(remedies(CommandLineWording()))
    assert len(found) > 80
    wrong = []
    for file, text in found:
        command = re.search(r"`(?:hessflow )?(\w+)", text)
        known = OPTIONS[command[1]] if command else ALL_OPTIONS
        if not known.issuperset(OPTION.findall(text)):
            wrong.append((file, text))
    assert not wrong


def test_python_has_all_that_remedies_name():
    public = {name: getattr(hessflow, name) for name in hessflow.__all__ if "Error" not in name}
    public["OC20SetGenerator"] = OC20SetGenerator
    anywhere = set().union(*map(keywords_of, public.values()))
    wrong = []
    for file, text in remedies(Wording()):
        if text.startswith("`hessflow ") or file.endswith(ONLY_FOR_COMMANDS):
            continue
        called = re.search(r"(store\.)?(\w+)\(", text)
        if called and called[1]:
            known = keywords_of(getattr(hessflow.ResultStore, called[2]))
        else:
            known = keywords_of(public[called[2]]) if called else anywhere
        if not known.issuperset(re.findall(r"(\w+)=", text)):
            wrong.append((file, text))
    assert not wrong


PAGE = PageWording("reactions", {"entropy": "Entropy"})


@pytest.mark.parametrize(
    ("remedy", "python", "command_line", "page"),
    [
        (
            lambda: setting("entropy", "cpes"),
            "entropy='cpes'",
            "--entropy cpes",
            "“Entropy” set to cpes",
        ),
        (
            lambda: setting("energy", {"*": "EV"}),
            "energy={'*': …}",
            "--energy '*=EV'",
            "`hessflow reactions --energy '*=EV'`",
        ),
        (
            lambda: setting("allow", ["desorbed", "left_site"]),
            "allow=['desorbed', 'left_site']",
            "--allow desorbed --allow left_site",
            "`hessflow reactions --allow desorbed --allow left_site`",
        ),
        (
            lambda: action("vib", "FILE", relax=True, potential="sevennet:my model.pth"),
            "`MLVibrationMaker(relax=True, potential='sevennet:my model.pth')`",
            "`hessflow vib FILE --relax --potential 'sevennet:my model.pth'`",
            "`hessflow vib FILE --relax --potential 'sevennet:my model.pth'`",
        ),
        (
            lambda: action("show", "{0}--a"),
            "`store.get('{0}--a')`",
            "`hessflow show {0}--a`",
            "`hessflow show {0}--a`",
        ),
    ],
)
def test_a_remedy_reads_in_each_interfaces_terms(remedy, python, command_line, page):
    with worded_for(CommandLineWording()):
        with worded_for(PAGE):
            assert remedy() == page
        assert remedy() == command_line
    assert remedy() == python


def test_one_refusal_reaches_python_and_the_command_line_in_their_terms(cli):
    write("--adsorbate.xyz", molecule("O2"))
    (row,) = cli("vib ./--adsorbate.xyz -p emt --adsorbate 0 --json").rows
    assert re.fullmatch(r"\S*--adsorbate.xyz: this is a gas.*leave out --adsorbate", row["error"])
    with pytest.raises(hessflow.AdsorbateError, match=r"leave out adsorbate=…$"):
        hessflow.run(hessflow.MLVibrationMaker("emt").make(molecule("O2"), [0]))
