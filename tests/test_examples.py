import re
import runpy
import sys
from pathlib import Path

import pytest
from ase.io import write

from tests.systems import on_platinum

ROOT = Path(__file__).parents[1]


def test_the_site_study_flags_the_bridges(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["script", "emt"])
    runpy.run_path(ROOT / "workflows" / "gibbs_corrections.py")
    lines = capsys.readouterr().out.splitlines()[1:]
    assert len(lines) == 6
    assert [line.split()[1] for line in lines if "imaginary_mode" in line] == ["bridge"] * 2


@pytest.mark.parametrize(("page", "expected"), [("README.md", "["), ("docs/python.md", "446.")])
def test_the_python_examples_in_the_docs_run(page, expected, capsys):
    write("POSCAR", on_platinum())
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec("\n".join(blocks), {})
    assert expected in capsys.readouterr().out
