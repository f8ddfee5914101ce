"""The columns of the table of results: how each reads, and which of them each view shows.

A row's keys are those of the stored summary and of its Gibbs correction, and reach Python, JSON
and CSV by themselves. A column that is worked out from other keys is declared in `DERIVED`.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from hessflow.schemas.document import ID_LENGTH
from hessflow.structures.indices import format_indices

Row = dict[str, Any]
Columns = dict[str, list[Any]]  # several rows' values, by key

_atom_ranges = lru_cache(1000)(format_indices)  # a long table has few different ones


class Column(NamedTuple):
    """A column as people read it.

    Attributes
    ----------
    title, text
        The heading, with its unit after a slash, and a row's cell.
    justify, wraps, style
        Its look in a terminal.
    key
        The key of a row that it shows, and is sorted by.
    """

    title: str
    text: Callable[[Row], str]
    justify: Literal["left", "right"] = "left"
    wraps: bool = False
    style: str | None = None
    key: str = ""


def plain(key: str) -> Column:
    """Return a column that shows a key's value as it is."""

    def text(row: Row) -> str:
        return str(row[key]).replace("_", " ") if key == "kind" else str(row[key])

    return Column(key, text, key=key)


def number(title: str, key: str, digits: int = 4) -> Column:
    """Return a column of numbers, which is blank where a row has none."""
    form = f"%.{digits}f"

    def text(row: Row) -> str:
        value = row.get(key)
        return "" if value is None else form % value

    return Column(title, text, "right", key=key)


def wavenumber(frequency: float) -> str:
    """Write a frequency in whole cm⁻¹; a negative one is imaginary, as in ``310i``."""
    return f"{-frequency:.0f}i" if frequency < 0 else f"{abs(frequency):.0f}"


def method_label(method: str, trained_on_surfaces: bool | None) -> str:
    """Return a method's name, with a warning if it is known never to have seen a surface."""
    return f"{method} (not trained on surfaces)" if trained_on_surfaces is False else method


def bond_changes(row: Row) -> str:
    """Describe a saddle's reaction, as in ``breaks 36-37, forms 37-38``."""
    bonds = (("breaks", row["broken_bonds"]), ("forms", row["formed_bonds"]))
    return ", ".join(f"{verb} {i}-{j}" for verb, pairs in bonds for i, j in pairs)


def _adsorbate(row: Row) -> str:
    if "kind" not in row:
        return f"({row['type'].replace('_', ' ')})"
    name = row["isotopologue"] or row["adsorbate"]
    if row["kind"] == "gas":
        return f"{name}(g) σ={row['symmetry_number']} 2S+1={row['spin_multiplicity']}"
    mark = "‡" if row["kind"] == "transition_state" else ""
    text = f"{name}{mark} {_atom_ranges(tuple(row['adsorbate_indices']))}"
    if "area_a2" in row:
        text += " CPES+DFT" if "dft_ts_translation_ev" in row else " CPES"
    return text


def _frequencies(row: Row) -> str:
    return " ".join(map(wavenumber, row["frequencies_cm"]))


def _reaction_mode(row: Row) -> str:
    return wavenumber(row["frequencies_cm"][0]) if row["saddle_order"] else ""


def _site_change(row: Row) -> str:
    if not row.get("left_site"):
        return ""
    shift = row["adsorbate_shift_a"]  # an import may not say where it started
    return "moved" if shift is None else f"moved {shift:.1f} Å"


def _gibbs_energy(energy: float | None, correction: float) -> float | None:
    return None if energy is None else energy + correction


# The keys that every row with a Hessian gains: each one's function, and the keys that it is given.
DERIVED: dict[str, tuple[Callable[..., Any], list[str]]] = {
    "gibbs_energy_ev": (_gibbs_energy, ["energy_ev", "gibbs_correction_ev"])
}

# The keys that `map_summary` adds to a map's row, and that it can be sorted by.
OF_A_MAP = (
    *("area_a2", "partition_function", "u_translation_ev", "ts_translation_ev", "f_translation_ev"),
    *("harmonic_gibbs_correction_ev", "hindered_gibbs_correction_ev", "free_gibbs_correction_ev"),
    *("sampling_error_ev", "diffusion_barrier_ev", "start_energy_ev", "symmetry_operations"),
    *("dft_method", "dft_energy_ev", "dft_ts_translation_ev", "dft_gibbs_correction_ev"),
    *("dft_sampling_error_ev", "dft_mae_ev"),
)

ID = Column("id", lambda row: row["id"][:ID_LENGTH], style="dim", key="id")
STRUCTURE = Column(
    "structure", lambda row: row["source"] or row["formula"], wraps=True, key="source"
)
ADSORBATE = Column("adsorbate", _adsorbate, wraps=True, key="adsorbate")
METHOD = Column("method", lambda row: row["method"], wraps=True, key="method")
RULE = Column("rule", lambda row: row["mode_rule"], key="mode_rule")
FREQUENCIES = Column("frequencies/cm⁻¹", _frequencies, wraps=True, key="frequencies_cm")
ENERGY = number("E/eV", "energy_ev")
CORRECTION = number("G corr/eV", "gibbs_correction_ev")
GIBBS_ENERGY = number("E + G corr/eV", "gibbs_energy_ev")
TERMS = number("ZPE/eV", "zpe_ev"), number("∫Cp/eV", "cp_integral_ev"), number("TS/eV", "ts_ev")
FLAGS = Column("flags", lambda row: " ".join(row["flags"]), wraps=True, style="yellow", key="flags")
HELD = number("held", "held_atoms", 0)
SITE = Column("site", lambda row: row.get("site") or "", wraps=True, key="site")
HARMONIC = number("harmonic", "harmonic_gibbs_correction_ev")
_SITE_CHANGE = Column("left site", _site_change, wraps=True, key="left_site")

# Of a result that has just been calculated, by its kind
VIB = ID, STRUCTURE, ADSORBATE, SITE, HELD, _SITE_CHANGE, FREQUENCIES, ENERGY, CORRECTION, FLAGS
_ABOVE_LOWEST = number("ΔE/eV", "relative_energy_ev", 3)
ADSORB = ID, STRUCTURE, SITE, HELD, _ABOVE_LOWEST, ENERGY, CORRECTION, FLAGS
SINGLE_POINT = ID, STRUCTURE, METHOD, ENERGY, number("max force/(eV/Å)", "max_force_ev_per_a")
CPES = (
    ID,
    STRUCTURE,
    ADSORBATE,
    SITE,
    number("area/Å²", "area_a2", 2),
    ENERGY,
    CORRECTION,
    number("±", "sampling_error_ev"),
    HARMONIC,
    number("hindered", "hindered_gibbs_correction_ev"),
    number("free", "free_gibbs_correction_ev"),
    number("with DFT", "dft_gibbs_correction_ev"),
    FLAGS,
)
REFINE = (
    ID,
    STRUCTURE,
    ADSORBATE,
    HELD,
    Column("verified", lambda row: "yes" if row["verified"] else "no", key="verified"),
    Column("ends", lambda row: row["end_points"] or "", key="end_points"),
    Column("bonds", bond_changes, wraps=True, key="broken_bonds"),
    Column("mode/cm⁻¹", _reaction_mode, "right", key="frequencies_cm"),
    number("forward/eV", "barrier_forward_ev"),
    number("reverse/eV", "barrier_reverse_ev"),
    CORRECTION,
    number("DFT E/eV", "dft_energy_ev"),
    number("DFT fmax", "dft_max_force_ev_per_a"),
    FLAGS,
)

# Of stored results of all kinds
LIST = ID, STRUCTURE, ADSORBATE, SITE, _SITE_CHANGE, METHOD, ENERGY, CORRECTION, FLAGS
_ERROR = number("±", "error_ev")
GIBBS = ID, STRUCTURE, ADSORBATE, SITE, METHOD, RULE, *TERMS, CORRECTION, _ERROR, FLAGS
ON_THE_DASHBOARD = ENERGY, *TERMS, CORRECTION, GIBBS_ENERGY
FOR_A_PAPER = (
    *("id", "formula", "adsorbate", "site", "kind", "method", "energy_ev", "zpe_ev"),
    *("cp_integral_ev", "ts_ev", "gibbs_correction_ev", "error_ev", "area_a2"),
    *("frequencies_cm", "flags"),
)

# Of the list of surfaces, and of the adsorbates on one
SURFACES: Sequence[Column] = (
    ID,
    *map(plain, ("surface", "formula", "method")),
    *(number(key, key, 0) for key in ("results", "flagged")),
    Column("adsorbates", lambda row: " ".join(row["adsorbates"]), wraps=True),
)
RANKING = (
    *(number("rank", "rank", 0), ID, plain("adsorbate"), SITE),
    *(number("ΔG°/eV", "delta_g_ev", 3), number("ΔE/eV", "delta_e_ev", 3)),
    number("G above its lowest/eV", "relative_gibbs_ev", 3),
    Column("formed by", lambda row: row["reaction"] or "", wraps=True),
    FLAGS,
)
