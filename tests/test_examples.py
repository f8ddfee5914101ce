"""The scripts in workflows/. Those that need a fixture of another folder are run there."""

import ast
import re
import runpy
import sys
from pathlib import Path

from ase.build import molecule
from ase.io import write

import hessflow
from tests.campaigns import finish, start
from tests.manual import ROOT
from tests.systems import on_platinum


def test_the_site_study_shows_that_bridges_are_no_minima(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["script", "emt"])
    runpy.run_path(ROOT / "workflows" / "gibbs_corrections.py")
    lines = capsys.readouterr().out.splitlines()[1:]
    assert len(lines) == 6
    for _, site, _, _, moved, *flags in map(str.split, lines):
        assert (flags == ["imaginary_mode"] or float(moved) > 0.8) == (site == "bridge")


def test_the_platinum_study_draws_two_maps(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["script", "emt"])
    runpy.run_path(ROOT / "workflows" / "cpes_platinum.py")
    assert len(capsys.readouterr().out.splitlines()) == 5
    assert len(list(Path().glob("*_Pt111.png"))) == 2


def test_the_cpes_survey_reports_what_its_workers_did(monkeypatch, capsys, mongod):
    write("set.traj", [on_platinum("O"), on_platinum("N"), molecule("H2")])
    monkeypatch.setenv("HESSFLOW_STORE", mongod.uri())
    for arguments in ["submit", "set.traj", "emt"], ["report"]:
        monkeypatch.setattr(sys, "argv", ["script", *arguments])
        runpy.run_path(ROOT / "workflows" / "cpes_survey.py")
        if arguments[1:]:
            finish(start("hessflow", "worker"))
    output = capsys.readouterr().out
    assert "set.traj@2 is left out" in output
    assert "2 systems, and 0 flagged" in output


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
