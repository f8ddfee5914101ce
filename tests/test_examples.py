"""The scripts in workflows/. Each is run by a test in the folder that has its fixtures."""

import ast
import re

import hessflow
from tests.manual import ROOT


def test_the_scripts_import_only_public_names():
    for script in (ROOT / "workflows").glob("*.py"):
        for node in ast.walk(ast.parse(script.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hessflow"):
                assert node.module == "hessflow", script.name
                assert {each.name for each in node.names} <= set(hessflow.__all__), script.name
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "hessflow":
                assert node.attr in hessflow.__all__, script.name


def test_every_script_is_run_by_some_test():
    run = set()
    for file in (ROOT / "tests").rglob("test_*.py"):
        for test in ast.parse(file.read_text()).body:
            text = ast.unparse(test) if getattr(test, "name", "").startswith("test_") else ""
            if "run_path(" in text or "start('python'" in text:
                run.update(re.findall(r"'workflows' / '(\w+\.py)'", text))
    assert run == {script.name for script in (ROOT / "workflows").glob("*.py")}
