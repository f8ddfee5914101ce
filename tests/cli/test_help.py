"""--help, --version and the shell's completion."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from hessflow.cli import app
from hessflow.cli.commands import COMMANDS, TASKS

PARSERS = get_command(app).commands


def test_each_command_is_listed_under_its_task_with_its_whole_summary(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", cli("--help").out, re.MULTILINE))
    for task, commands in TASKS.items():
        listed = "".join(sections[task].split())
        for name, command in commands.items():
            assert name + "".join(command.function.__doc__.split()) in listed


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_every_option_once_and_ends_with_examples_that_parse(cli, name):
    text, _, examples = re.split(r"\n(Examples?):\n", cli(f"{name} --help").out)
    headings = re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE)
    shown = [option for each in headings for option in re.findall(r"--[\w-]+", each)]
    names = [each for p in PARSERS[name].params for each in (*p.opts, *p.secondary_opts)]
    options = [each for each in names if each.startswith("--")]
    assert sorted(shown) == sorted([*options, "--help"])
    assert "None" not in text.partition("\n")[0]
    assert examples
    for line in examples.splitlines():
        program, command, *arguments = shlex.split(line)
        assert (program, command) == ("hessflow", name)
        PARSERS[name].make_context(name, arguments)


def test_the_version_is_the_packages(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert cli("--version")[:2] == (0, f"hessflow {project['version']}\n")


def test_bash_completes_commands_options_and_choices():
    script = """
        source <(hessflow --show-completion)
        complete_line() {
            COMP_WORDS=(hessflow "$@") COMP_CWORD=$#
            _hessflow_completion hessflow
            echo "${COMPREPLY[*]}"
        }
        complete_line kin
        complete_line gibbs --kind gas --kind gas --temp
        complete_line gibbs --rule q
    """
    folder = shlex.quote(str(Path(sys.executable).parent))
    done = subprocess.run(
        ["bash", "-c", f"PATH={folder}:$PATH\n{script}"], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines() == ["kinetics", "--temperature", "quasi-rrho"]
