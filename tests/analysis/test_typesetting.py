import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hessflow.analysis.export import write_table
from hessflow.analysis.typesetting import Table, markdown, typeset
from tests.needs import missing

ROWS = [
    {
        "surface": "γ-Al2O3",
        "method": "sevennet:7net-0",
        "step": name,
        "reaction": "CH3CH2OH*[site=bridge Pt–Ni] + OH- -> TS -> {CC(C)C#N}(g) + e- + 2*_t",
        "id": "8ebd9a8d37" * 3,
        "temperature_k": temperature,
        "delta_g_ev": -1.23456,
        **{f"energy_{letter}_ev": -1234.5678 for letter in "abcdefgh"},
        "k_forward_per_s": 1.234e-15,
        "frequencies_cm": [-310.2, *map(float, range(100, 3000, 150))],
        "label:path": r"50%_\input{x}/" * 6,
        "error_ev": None,
    }
    for name in ("1", "a & b")
    for temperature in map(float, range(300, 900, 50))
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 H2O(l) -> O2(g) + 4 H+ + 4 e-", "2 H₂O(l) → O₂(g) + 4 H⁺ + 4 e⁻"),
        ("(CH3)2CO*[run=A2] + OH-", "(CH₃)₂CO*[run=A2] + OH⁻"),
        ("{C1CO1}* + (OH+H)* + CO2_t2 + TS(12)", "{C1CO1}* + (OH+H)* + CO₂_t2 + TS(12)"),
        ("2 N* -> ^0.9eV -> N2(g)", "2 N* → ‡\u00a00.9\u00a0eV → N₂(g)"),
        ("Pt36 Pt(111) run2", "Pt₃₆ Pt(111) run2"),
    ],
)
def test_formulas_get_subscripts_and_the_users_words_do_not(text, expected):
    assert typeset(text) == expected


def test_a_wide_table_is_folded_without_losing_a_column():
    text = markdown(Table(ROWS, "With UMA-S1 and H2O."))
    caption, *parts = text.split("\n\n")
    assert caption == "With UMA-S1 and H₂O. In all rows, surface: γ-Al₂O₃; method: sevennet:7net-0."
    assert len(parts) > 1
    assert all("T (K)" in part and "step" in part for part in parts)
    for cell in ("ΔG (eV)", "−1.235", "k → (s⁻¹)", "1.23×10⁻¹⁵", "310i, 100", "energy h (eV)"):
        assert text.count(cell) in (1, len(ROWS))
    assert "error" not in text


def test_degrees_of_control_line_up_and_no_zero_has_a_sign():
    rows = [{"rate_control": each, "selectivity": -0.0} for each in (1.0, -3e-9, -0.05)]
    lines = markdown(Table(rows, "")).splitlines()[2:]
    assert [line.split()[1::2] for line in lines] == [
        [n, "0"] for n in ("1.000", "0.000", "−0.050")
    ]


def test_a_table_compiles_and_fits_the_page():
    if not shutil.which("pdflatex"):
        missing("pdflatex")
    write_table(ROWS, "table.tex", "ΔG° and ΔG‡ at 1 bar; ∫Cp dT; 6.5 Å².")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{array,longtable}"
        r"\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.findall(r"Overfull \\hbox.*", done.stdout)
