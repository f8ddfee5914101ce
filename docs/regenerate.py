"""Run the manual's examples, and write their output and figures back into the pages.

    python -m docs.regenerate [--reuse] [PAGE ...]

Each page runs from top to bottom in an empty folder, with one shell and one Python session.

A `console` block            Each line after `$ ` is run, and its output is written below it.
A `python` block             Is run. What it prints goes in an `output` block after it.
An `sh` block                Is not run: for VASP, SLURM, servers and models that are not here.
A block that starts `# a.b`  Is written to the file a.b. `<!-- file: NAME -->` names any other.
![...](figures/PAGE/NAME)    Is copied from the file NAME that the examples wrote.

Comments on the lines above a block change how it is treated:

<!-- show: 1,3; /^step/,/^$/; $ -->  Only these lines, as `sed -E` addresses them; or `all`, or
                                     `none`. Give one for the block, or one for each command.
<!-- fails -->                       A command may end in an error.
<!-- not run: why -->                For Python that cannot run here.

A comment whose first line is `<!-- setup` or `<!-- setup python`, and whose last is `-->`, is run
out of sight. One that starts `<!-- cleanup` is run last, even after an error. They have the
functions in docs/examples.sh, the outside data in $DATA, and the helpers in `tests`.

The rows of api.md's tables are written from the docstrings of the names that they start with.
"""

import argparse
import inspect
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from textwrap import indent

import hessflow
from tests.manual import API_ROW, PAGES, ROOT, api_tables, parse, prose

CACHE = Path(os.environ.get("HESSFLOW_DOCS_CACHE", ROOT / ".examples_cache"))
DATA = Path(os.environ.get("HESSFLOW_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
OWN_SETTINGS = ("HESSFLOW_STORE", "JOBFLOW_CONFIG_FILE", "JOBFLOW_JOB_STORE", "FW_CONFIG_FILE")
PROGRESS = re.compile(r"\[(\d+)/(\d+)\] ")
# A command's variables and folder are handed on, as in one long shell.
SHELL = """source "$1"; state=$2; set --; set -ae -o pipefail
trap 'env -0 > "$state"' EXIT
{}
"""


class ExampleError(Exception):
    pass


def examples(blocks):
    """Return the blocks that are written or run."""
    languages = {"console", "python", "setup", "setup python", "cleanup"}
    return [
        block
        for block in blocks
        if (block.file or block.language in languages) and not block.marked("not run")
    ]


def run_shell(command, may_fail=False):
    # A file, since a pipe would wait for whatever the command leaves in the background.
    with tempfile.TemporaryFile("w+") as log, tempfile.NamedTemporaryFile("r") as state:
        arguments = ["bash", "-c", SHELL.format(command), "bash", ROOT / "docs/examples.sh"]
        status = subprocess.call(
            [*arguments, state.name], stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        log.seek(0)
        output = log.read()
        if status and not may_fail:
            raise ExampleError(f"$ {command}\n{output}")
        variables = dict(each.split("=", 1) for each in state.read().split("\0") if each)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(variables["PWD"])
    return output


def run_python(code, namespace):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        try:
            exec(compile(code, "example", "exec"), namespace)
        except Exception:
            raise ExampleError(f"{code}{output.getvalue()}{traceback.format_exc()}") from None
    return re.sub(r"(?m)^\[\d+/\d+\] .*\n", "", output.getvalue())  # a study's progress


def run_examples(blocks, home):
    """Return each block's outputs. This takes over the process's folder and environment."""
    (folder := home / "work").mkdir()
    os.chdir(folder)
    sys.path[:0] = [str(folder), str(ROOT)]
    for name in OWN_SETTINGS:
        os.environ.pop(name, None)
    os.environ.update(HOME=str(home), PWD=str(folder), DATA=str(DATA), CACHE=str(CACHE))
    os.environ.update(ROOT=str(ROOT), PYTHONUNBUFFERED="1", MPLBACKEND="agg")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    namespace, outputs = {"__name__": "__main__"}, []
    try:
        for block in blocks:
            printed = []
            if block.file:
                Path(block.file).parent.mkdir(parents=True, exist_ok=True)
                Path(block.file).write_text(block.text)
            elif block.language.endswith("python"):
                printed = [run_python(block.text, namespace)]
            elif block.language != "cleanup":
                printed = [run_shell(each, bool(block.marked("fails"))) for each in block.commands]
            outputs.append([without_this_machine(each, home) for each in printed])
    finally:
        for block in blocks:
            if block.language == "cleanup":
                run_shell(block.text, may_fail=True)
    return outputs


def without_this_machine(output, home):
    for path, shown in {f"{home}/work/": "", home: "~", DATA: "data"}.items():
        output = output.replace(str(path), shown)
    return re.sub(rf"\b{re.escape(socket.gethostname())}\b", "localhost", output)


def excerpt(output, show=None):
    """Return the chosen lines, with ... for the others. By default, most progress lines go."""
    lines = [line.rstrip() for line in output.rstrip().splitlines()]
    if show == "none":
        return ""
    if show is None:
        counts = {number: PROGRESS.match(line) for number, line in enumerate(lines, 1)}
        kept = {n for n, count in counts.items() if not count or count[1] in ("1", count[2])}
    else:
        addresses = ["1,$"] if show == "all" else show.split("; ")
        sed = ["sed", "-nE", "\n".join(f"{address}=" for address in addresses)]
        kept = set(
            map(int, subprocess.check_output(sed, input="\n".join(lines), text=True).split())
        )
        if lines and not kept:
            raise ExampleError(f"no line matches `show: {show}` in\n{output}")
    shown = []
    for number, line in enumerate(lines, 1):
        if number in kept:
            shown.append(line)
        elif line and shown[-1:] != ["..."]:
            shown.append("...")
    text = "".join(f"{line}\n" for line in shown).replace("\n\n...\n", "\n...\n")
    if any(f"{path}/" in text for path in (ROOT, CACHE, sys.prefix, tempfile.gettempdir())):
        raise ExampleError(f"a path of this machine is in\n{text}")
    return text


def with_outputs(markdown, outputs):
    """Return the page with the outputs of its examples in place of the earlier ones."""
    blocks = parse(markdown)
    old_outputs = {block.span[0]: block.span[1] for block in blocks if block.language == "output"}
    for block, printed in reversed(list(zip(examples(blocks), outputs, strict=True))):
        if block.file or block.language not in {"console", "python"}:
            continue
        shows = block.marked("show") or [None]
        shows *= len(printed) if len(shows) == 1 else 1
        shown = [excerpt(*pair) for pair in zip(printed, shows, strict=True)]
        start, end = block.span
        if block.language == "console":
            pairs = zip(block.commands, shown, strict=True)
            new = "```console\n" + "".join(f"$ {line}\n{text}" for line, text in pairs) + "```"
        else:
            end = old_outputs.get(end + 2, end)
            new = f"```python\n{block.text}```" + (shown[0] and f"\n\n```output\n{shown[0]}```")
        markdown = markdown[:start] + indent(new, block.indent) + markdown[end:]
    return markdown


def api_row(match):
    name = match[1]
    public = getattr(hessflow, name)
    if name.endswith("Maker") or not inspect.isclass(public):
        parameters = inspect.signature(public).parameters.values()
        shown = [each.replace(annotation=each.empty, default=each.empty) for each in parameters]
        # The VASP Makers have a dozen of atomate2's fields, which their docstrings leave out.
        lines = inspect.getdoc(public).partition("----")[2]
        described = re.findall(r"\w+", " ".join(re.findall(r"^\S.*", lines, re.MULTILINE)))
        shown = [each for each in shown if each.name in described or each.kind is each.VAR_KEYWORD]
        name += f"({', '.join(map(str, shown))})"
    return f"| `{name}` | {public.__doc__.splitlines()[0].replace('``', '`')} |"


def with_docstrings(markdown):
    for table in api_tables(markdown):
        markdown = markdown.replace(table, API_ROW.sub(api_row, table))
    return markdown


def regenerate(path, reuse=False):
    blocks = examples(parse(path.read_text()))
    inputs = [[block.file, block.commands or block.text] for block in blocks]
    record = CACHE / f"{path.stem}.json"
    last = json.loads(record.read_text()) if reuse and record.exists() else {}
    if last.get("inputs") != inputs:
        with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(1) as process:
            outputs = process.submit(run_examples, blocks, Path(home).resolve()).result()
            last = {"inputs": inputs, "outputs": outputs}
            CACHE.mkdir(exist_ok=True)
            record.write_text(json.dumps(last, indent=1, ensure_ascii=False))
            for link in re.findall(r"\]\(((?:docs/)?figures/[^)]+)\)", prose(path)):
                if (drawn := Path(home, "work", Path(link).name)).exists():
                    (path.parent / link).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(drawn, path.parent / link)
    path.write_text(with_docstrings(with_outputs(path.read_text(), last["outputs"])))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", type=Path, default=[ROOT / page for page in PAGES])
    parser.add_argument(
        "--reuse", action="store_true", help="run no page whose examples are as they last were"
    )
    options, failed = parser.parse_args(), []
    for path in options.pages:
        print(path.name, flush=True)
        try:
            regenerate(path.resolve(), options.reuse)
        except ExampleError as error:
            print(error, file=sys.stderr)
            failed.append(path.name)
    sys.exit(f"left as they were: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
