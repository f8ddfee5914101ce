"""The manual's commands exist, and its links lead somewhere."""

import re
import shlex

import pytest
from typer.main import get_command

import hessflow
from hessflow import Flag
from hessflow.analysis.kinetics import results as kinetics
from hessflow.analysis.reactions import results as reactions
from hessflow.cli import app
from tests.manual import API_ROW, MARKS, PAGES, ROOT, api_tables, prose, read

PROGRAM = get_command(app)
COMMANDS = PROGRAM.commands


def parse(line):
    """As far as typer goes before it converts values, which here are placeholders."""
    name, *words = shlex.split(re.sub(r"(?<= )\[(--.*?)\]", r"\1", line), comments=True)
    if name in {option for each in PROGRAM.params for option in each.opts} or "--help" in line:
        return
    assert name in COMMANDS, f"no command {name}"
    command = COMMANDS[name]
    context = command.context_class(command, info_name=name)
    given, extra, _ = command.make_parser(context).parse_args(words)
    assert not extra, f"{name} takes no {extra}"
    lacking = [each.name for each in command.params if each.required and not given.get(each.name)]
    assert not lacking, f"{name} needs {lacking}"


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_command_lines_parse(page):
    shown = [block for block in read(page) if not block.marked("fails")]
    script = "\n".join(line for block in shown for line in block.commands).replace("\\\n", " ")
    for line in re.findall(r"^(?:\w+=\S* +)*(?:\S*/)?hessflow +([^|>&;\n]*)", _plain(script), re.M):
        parse(line)


def _plain(script):
    """Quoted text may hold the signs that otherwise end a command."""
    return re.sub(r"'[^'\n]*'|\"[^\"\n]*\"", "TEXT", re.sub(r" +# .*| 2>\S*", "", script))


@pytest.mark.parametrize(
    "line", ["vibrate POSCAR", "vib POSCAR", "vib x --potential emt [--relaxed]", "list all"]
)
def test_a_wrong_command_line_would_be_noticed(line):
    with pytest.raises(Exception, match=r"no command|needs|No such option|takes no"):
        parse(line)


@pytest.mark.parametrize("page", PAGES)
def test_the_links_resolve(page):
    path, broken = ROOT / page, []
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose(path)):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    named = re.findall(r"\b(?:workflows|benchmarks)/[\w/]+\.\w+", path.read_text())
    assert not broken + [name for name in named if not (ROOT / name).exists()]


@pytest.mark.parametrize("page", PAGES)
def test_no_code_hides_from_the_tests_under_another_language(page):
    known = {"console", "sh", "python", "output", "text", "yaml", "json"}
    known |= {"setup", "setup python", "cleanup"}
    if page == "docs/stores.md":
        known.add("js")  # the store's tests run these in mongosh
    assert {block.language for block in read(page)} <= known
    assert {mark for block in read(page) for mark, _ in block.marks} <= MARKS


def test_the_reference_has_every_public_name():
    names = API_ROW.findall("".join(api_tables((ROOT / "docs/api.md").read_text())))
    assert sorted(names) == sorted(hessflow.__all__)


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert sorted(re.findall(r"\((docs/[\w-]+\.md)\)", table)) == PAGES[1:]


def test_every_flag_has_its_section():
    sections = re.findall(r"^### (.*)", prose(ROOT / "docs/flags.md"), re.MULTILINE)
    assert sorted(sections) == sorted({*Flag, *reactions.EXPLAINED, *kinetics.EXPLAINED})
