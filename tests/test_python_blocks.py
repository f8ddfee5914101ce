"""The manual's Python names only what exists. docs/regenerate.py is what runs it."""

import ast
import inspect

import pytest

import hessflow
from tests.manual import PAGES, blocks


def check(code):
    """Refuse a name that hessflow lacks, and a call that does not fit its signature."""
    nodes, imported = list(ast.walk(ast.parse(code))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "hessflow":
            exec(ast.unparse(node), imported)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "hessflow":
            imported[ast.unparse(node)] = getattr(hessflow, node.attr)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        called, arguments = imported.get(ast.unparse(call.func)), call.args
        owner = getattr(call.func, "value", None)
        if isinstance(owner, ast.Call) and inspect.isclass(imported.get(ast.unparse(owner.func))):
            called = getattr(imported[ast.unparse(owner.func)], call.func.attr)
            arguments = [owner, *arguments]
        if called:
            keywords = {each.arg: None for each in call.keywords if each.arg}
            inspect.signature(called).bind_partial(*arguments, **keywords)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_blocks_fit_the_library(page):
    check("\n".join(blocks(page, "python")))


@pytest.mark.parametrize(
    "code",
    [
        "from hessflow import VibrationsMaker",
        "import hessflow; hessflow.gibbs",
        "from hessflow import MLVibrationMaker; MLVibrationMaker('emt', relaxed=True)",
        "from hessflow import MLVibrationMaker; MLVibrationMaker('emt').make(1, label={})",
    ],
)
def test_wrong_python_would_be_noticed(code):
    with pytest.raises((ImportError, AttributeError, TypeError)):
        check(code)
