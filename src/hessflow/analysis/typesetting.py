"""Tables for a paper, in LaTeX and Markdown: typeset formulas, units, and the width of a page."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hessflow.analysis.columns import Row, wavenumber
from hessflow.schemas.document import ID_LENGTH

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")
SIGNS = {"H+": "H⁺", "e-": "e⁻", "OH-": "OH⁻", "->": "→"}
# What stays as it is (SMILES, labels, hashes and kinds of site), a sign, or a count of atoms
IN_A_FORMULA = re.compile(
    r"(\{[^}]*\}|\[[^\]]*\]|#\w+|_\w+|\bTS\S*|\(\d+\))|\bH\+(?![A-Z])|\b(?:e|OH)-(?![\w>])|->"
    r"|(?:(?<=[A-Z)])|(?<=[A-Z][a-z]))\d+"
)
GIVEN_BARRIER = re.compile(r"(?<=-> )\^(\S+)eV")
FORMULAS = {"formula", "adsorbate", "species", "reaction", "overall_reaction", "surface", "gas"}
FORMULAS |= {"state", "product", "most_abundant", "error_mostly_from"}
UNITS = {
    "_ev_per_a2": "eV/Å²",
    "_ev_per_a": "eV/Å",
    "_per_s": "s⁻¹",
    "_ev": "eV",
    "_cm": "cm⁻¹",
    "_k": "K",
    "_v": "V",
    "_bar": "bar",
    "_a2": "Å²",
}
TITLES = {
    "temperature": "T",
    "potential": "U",
    "delta_e": "ΔE",
    "delta_g": "ΔG",
    "delta_g_standard": "ΔG°",
    "delta_g_error": "± ΔG",
    "overall_delta_g_standard": "ΔG°",
    "experiment_delta_g_standard": "ΔG°, measured",
    "experiment_equilibrium_potential": "equilibrium potential, measured",
    "equilibrium_constant": "K",
    "barrier_forward": "ΔG‡ →",
    "barrier_reverse": "ΔG‡ ←",
    "barrier_forward_error": "± ΔG‡ →",
    "barrier_reverse_error": "± ΔG‡ ←",
    "k_forward": "k →",
    "k_reverse": "k ←",
    "cp_integral": "∫Cp dT",
    "cp_integral_mae": "∫Cp dT MAE",
    "gibbs_correction": "G − E",
    "gibbs": "G",
    "energy": "E",
    "formation_energy": "ΔE form.",
    "formation_gibbs": "ΔG° form.",
}
WORDS = {"zpe": "ZPE", "ts": "TS", "mae": "MAE", "gibbs": "Gibbs", "ph": "pH", "pressure": "p"}
LATEX = {
    "Å": r"\AA{}",
    "‡": r"$^\ddagger$",
    "Δ": r"$\Delta$",
    "∫": r"$\int$",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "←": r"$\leftarrow$",
    "⇌": r"$\rightleftharpoons$",
    "−": "$-$",
    "–": "--",
    "\u00a0": "~",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}
# Widths are in digits of \scriptsize. The narrowest common page is the article class's 345 pt.
PAGE = 86
GAP = 1.6  # between two columns
WRAPPED = 24  # a longer cell may be folded to this
PIECE = 14  # characters; a longer word may break after so many
WIDE = re.compile("[A-Zmw−+×→←±Δ∫%&#@=]")  # about 1.6 digits each


class Table(NamedTuple):
    """The ``rows`` of one table, and its ``caption``."""

    rows: list[Row]
    caption: str


class _Column(NamedTuple):
    title: str
    cells: list[str]
    is_number: bool

    @property
    def full_width(self) -> float:
        return max(self.least_width, *map(_length, self.cells))

    @property
    def least_width(self) -> float:
        """With the title and long cells folded between words."""
        longest = max(map(_length, self.cells))
        heading = min(max(map(_length, self.title.split(" "))), WRAPPED)
        return max(heading, longest if self.is_number else min(longest, WRAPPED))


def typeset(text: str) -> str:
    """Set the subscripts, charges and arrows of species and steps, in Unicode."""

    def replaced(found: re.Match[str]) -> str:
        return found[1] or SIGNS.get(found[0]) or found[0].translate(SUBSCRIPTS)

    return IN_A_FORMULA.sub(replaced, GIVEN_BARRIER.sub("‡\u00a0\\1\u00a0eV", text))


def markdown(table: Table) -> str:
    """Return a table in GitHub's Markdown, in several parts if it is wider than a page."""
    from tabulate import tabulate

    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", text)

    caption, parts = _laid_out(table)
    blocks = [escaped(caption)] if caption else []
    for columns in parts:
        cells = {escaped(each.title): list(map(escaped, each.cells)) for each in columns}
        sides = ["right" if each.is_number else "left" for each in columns]
        blocks.append(tabulate(cells, "keys", "pipe", disable_numparse=True, colalign=sides))
    return "\n\n".join(blocks) + "\n"


def latex(table: Table) -> str:
    """Return a table as a ``longtable``, or as several if it is wider than a page."""
    caption, parts = _laid_out(table)
    lines = [r"% needs \usepackage{array,longtable}"]
    for number, columns in enumerate(parts):
        shares = [0.99 * width / PAGE for width in _widths(columns)]
        kinds = "".join(
            rf">{{\ragged{'left' if each.is_number else 'right'}\arraybackslash}}"
            rf"p{{{share:.3f}\linewidth}}"
            for each, share in zip(columns, shares, strict=True)
        )
        heading = [r"\hline", _latex_row([each.title for each in columns]), r"\hline"]
        rows = zip(*(each.cells for each in columns), strict=True)
        lines += [
            r"\begingroup\scriptsize\renewcommand{\arraystretch}{1.25}",
            rf"\setlength{{\tabcolsep}}{{{GAP / PAGE / 2:.4f}\linewidth}}",
            r"\setlength{\LTcapwidth}{\linewidth}",
            rf"\begin{{longtable}}{{{kinds}}}",
            rf"\caption{{{_for_latex('Continued.' if number else caption)}}} \\",
            *heading,
            r"\endfirsthead",
            *heading,
            r"\endhead",
            *map(_latex_row, rows),
            r"\hline",
            r"\end{longtable}\endgroup",
        ]
    return "\n".join(lines) + "\n"


def _laid_out(table: Table) -> tuple[str, list[list[_Column]]]:
    """Return the caption, and the columns of each part. Every part repeats those that name a row.

    The method, the surface and the conditions go in the caption if all rows share them.
    """
    keys = dict.fromkeys(key for row in table.rows for key in row)
    columns = {key: _column(key, [row.get(key) for row in table.rows]) for key in keys}
    columns = {key: each for key, each in columns.items() if any(each.cells)}
    shared = [key for key in columns if _is_condition(key) and len(set(columns[key].cells)) == 1]
    stated = "; ".join(f"{each.title}: {each.cells[0]}" for each in map(columns.pop, shared))
    caption = " ".join(
        filter(None, [_in_prose(table.caption), stated and f"In all rows, {stated}."])
    )
    naming = [each for key, each in columns.items() if _is_condition(key) or key == "id"]
    naming += [each for key, each in columns.items() if key in ("step", "species", "route")]
    if "kind" in columns and "method" in columns and "id" not in columns:
        naming.append(columns["kind"])  # a method has a row for minima and one for saddles
    naming = naming or [*columns.values()][:1]
    parts: list[list[_Column]] = [[]]
    for column in (each for each in columns.values() if each not in naming):
        if parts[-1] and _width([*naming, *parts[-1], column]) > PAGE:
            parts.append([])
        parts[-1].append(column)
    return caption, [[each for each in columns.values() if each in naming + part] for part in parts]


def _is_condition(key: str) -> bool:
    is_pressure = key.startswith("pressure_")
    return is_pressure or key in ("surface", "method", "temperature_k", "potential_v", "ph")


def _length(text: str) -> float:
    return 1.05 * len(text) + 0.55 * len(WIDE.findall(text))


def _width(columns: Sequence[_Column]) -> float:
    return sum(each.least_width + GAP for each in columns)


def _widths(columns: Sequence[_Column]) -> list[float]:
    """Share the room that is left on the page among the columns that are folded."""
    room, wanted = PAGE - _width(columns), [each.full_width - each.least_width for each in columns]
    if room < 0:
        gaps = GAP * len(columns)
        return [each.least_width * (PAGE - gaps) / (_width(columns) - gaps) for each in columns]
    share = min(1, room / (sum(wanted) or 1))
    return [each.least_width + share * more for each, more in zip(columns, wanted, strict=True)]


def _column(key: str, values: list[Any]) -> _Column:
    is_number = all(isinstance(each, int | float | None) for each in values)
    return _Column(_title(key), [_cell(each, key) for each in values], is_number)


def _title(key: str) -> str:
    if key.startswith("label:"):
        return key.removeprefix("label:")
    ending = next((ending for ending in UNITS if key.endswith(ending)), "")
    name = key.removesuffix(ending)
    words = TITLES.get(name) or " ".join(WORDS.get(word, typeset(word)) for word in name.split("_"))
    return f"{words} ({UNITS[ending]})" if ending else words


def _cell(value: Any, key: str) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{typeset(name)}:\u00a0{_cell(n, key)}" for name, n in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(_cell(each, key) for each in value)
    if isinstance(value, float):
        return _number(value, key)
    text = "" if value is None else " ".join(str(value).split())
    if key in ("kind", "flags", "rate_model"):
        return text.replace("_", " ")
    if key in ("id", "ids"):
        return text[:ID_LENGTH]
    return typeset(text) if key in FORMULAS else text


def _number(value: float, key: str) -> str:
    if key.endswith("_cm"):
        return wavenumber(value)
    if key.endswith(("_ev", "_a2", "_v", "rate_control", "reaction_order", "error_share")):
        return f"{value:z.3f}".replace("-", "−")
    text = f"{value:g}" if _is_condition(key) else f"{value:z.3g}"
    if "e" in text:
        digits, power = f"{value:.2e}".split("e")
        text = f"{digits}×10{str(int(power)).translate(SUPERSCRIPTS)}"
    return text.replace("-", "−")


def _in_prose(text: str) -> str:
    """Typeset the formulas in a sentence, but no other word that ends in digits."""
    formula = r"(?<![\w:-])(?:(?:[A-Z][a-z]?\d*)+[+-]?|e-)(?![\w>])|->"
    return re.sub(formula, lambda found: typeset(found[0]), text)


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(_for_latex(_breakable(each)) for each in cells) + r" \\"


def _breakable(text: str) -> str:
    """Put a zero-width space after each piece of a word that is too long for a column."""
    return re.sub(rf"\S{{{PIECE}}}(?=\S{{2}})", "\\g<0>\u200b", text)


def _for_latex(text: str) -> str:
    from tabulate import LATEX_ESCAPE_RULES

    rules = LATEX_ESCAPE_RULES | LATEX | {"\u200b": r"\allowbreak{}"}
    scripts: dict[str, Callable[[str], str]] = {
        "[₀-₉]+": r"\textsubscript{{{}}}".format,
        "[⁰¹²³⁴-⁹⁺⁻]+": lambda plain: "$^{" + plain.replace("−", "-") + "}$",
    }

    def replaced(found: re.Match[str]) -> str:
        if found.lastindex:
            return [*scripts.values()][found.lastindex - 1](unicodedata.normalize("NFKC", found[0]))
        return rules.get(found[0]) or _letter(found[0])

    known = "|".join([*(f"({each})" for each in scripts), *map(re.escape, rules)])
    return re.sub(rf"{known}|[^\x00-\xff]", replaced, text)


def _letter(character: str) -> str:
    """Return a Greek letter's command, as in γ-Al2O3; any other is left to the document's fonts."""
    greek = re.fullmatch(r"GREEK SMALL LETTER (\w+)", unicodedata.name(character, ""))
    if not greek or greek[1] == "OMICRON":
        return character
    return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
