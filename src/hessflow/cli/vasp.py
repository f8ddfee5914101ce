"""The VASP options of ``hessflow dft``."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from operator import itemgetter
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.data import chemical_symbols

from hessflow.analysis.table import Row
from hessflow.cli import tables
from hessflow.cli.console import note, print_json
from hessflow.cli.inputs import Input, row_for
from hessflow.errors import SettingsError
from hessflow.jobs.vasp import DFTSinglePointMaker, DFTVibrationMaker, OC20SetGenerator
from hessflow.jobs.vasp.defaults import OC20_INCAR, electronic_settings
from hessflow.jobs.vasp.input_files import has_output
from hessflow.jobs.vasp.tags import FUNCTIONALS, checked_tags
from hessflow.readers.vasp.settings import first_words, incar_in, recorded_tags

# isort: split
from pymatgen.io.vasp import Incar, Kpoints  # after the check for the extra

# The tags that decide where the atoms come to rest.
PHYSICS = (
    *(*FUNCTIONALS, "ENCUT", "ISPIN", "LHFCALC", "LUSE_VDW", "IVDW", "LDAU", "LASPH", "LSORBIT"),
    *("LSOL", "LDIPOL", "EFIELD", "NELECT"),
)
COMMON = "SIGMA", "ISMEAR", "MAGMOM", "NUPDOWN", "EDIFF", "LREAL", "PREC", "HFSCREEN", "IDIPOL"
# Those of VASPsol, VASPsol++ and the VTST tools, which pymatgen may not know.
EXTENSIONS = re.compile(r".*_K|L?SOL.*|.*SOL|TAU|LRHO\w+|C_MOLAR|R_\w+|EFERMI_REF|IOPT|ICHAIN")
COLUMNS = tables.STRUCTURE, tables.Column("folder", itemgetter("folder"), wraps=True)


def maker_class(single_point: bool) -> Any:
    return DFTSinglePointMaker if single_point else DFTVibrationMaker


def generator(
    incar: list[str] | None, kpoints: str | None, potentials: list[str] | None, functional: str
) -> OC20SetGenerator:
    return OC20SetGenerator(
        user_incar_settings=checked_tags(dict(map(_incar_setting, incar or ()))),
        user_kpoints_settings=_mesh(kpoints) if kpoints else {},
        user_potcar_settings=dict(map(_potential, potentials or ())),
        user_potcar_functional=functional.upper(),
    )


def inheriting_beside(source: str, maker: Any) -> Any:
    return replace(maker, inherit=str(Path(source).parent))


def refuse_other_settings(source: str, atoms: Atoms, maker: Any) -> None:
    """A Hessian with other settings than the relaxation's is not at a minimum, nor on its scale."""
    if not (beside := incar_in(folder := Path(source).parent)):
        return
    given = set(maker.input_set_generator.user_incar_settings)
    given.update(FUNCTIONALS if given.intersection(FUNCTIONALS) else ())
    ours = recorded_tags(OC20_INCAR | electronic_settings(atoms))
    theirs = {"GGA": "PE", "ISPIN": "1", "ENCUT": ours["ENCUT"]} | recorded_tags(
        first_words(beside)
    )
    if tags := [tag for tag in PHYSICS if tag not in given and ours.get(tag) != theirs.get(tag)]:
        raise SettingsError(
            f"{folder / 'INCAR'} differs from the default settings, OC20's, in {', '.join(tags)}; "
            "give --inherit to take its settings, or --no-inherit to keep the defaults"
        )


def write_and_print(
    inputs: Sequence[Input],
    maker_for: Callable[[str, Atoms], Any],
    adsorbate: str | None,
    labels: Mapping[str, str],
    json: bool,
) -> int:
    """Returns the exit status."""

    def write(source: str, atoms: Atoms) -> Row:
        folder = maker_for(source, atoms).write_inputs(
            atoms, adsorbate, source=source, labels=labels
        )
        if has_run := has_output(folder):
            note(f"{source}: {folder} already has VASP's output, and is left as it is")
        return {"folder": str(folder), "written": not has_run}

    rows = [row_for(source, atoms, write) for source, atoms in inputs]
    written = [row for row in rows if row.get("written")]
    if json:
        print_json(rows)
    elif written:
        tables.print_table(written, COLUMNS)
    failed = sum("folder" not in row for row in rows)
    note(
        f"{len(written)} ready, {len(rows) - len(written) - failed} already run, {failed} failed. "
        "Next: run VASP in each, then hessflow import"
    )
    return int(failed > 0)


def _incar_setting(text: str) -> tuple[str, str | None]:
    """``TAG=`` removes the tag."""
    tag, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and re.fullmatch(r"\w+", tag := tag.upper())) or re.search("[=;\n]", value):
        raise SettingsError(f"cannot read --incar {text!r}; give one tag, like ENCUT=400")
    if tag not in Incar.INCAR_PARAMS and not EXTENSIONS.fullmatch(tag):
        if meant := get_close_matches(tag, PHYSICS + COMMON, 1, 0.8):
            raise SettingsError(f"VASP would ignore the tag {tag}; did you mean {meant[0]}?")
        note(f"{tag} is not a tag that pymatgen knows; VASP ignores a misspelt one", "yellow")
    return tag, value or None


def _potential(text: str) -> tuple[str, str]:
    element, underscore, variant = text.strip().partition("_")
    if (element := element.capitalize()) not in chemical_symbols:
        raise SettingsError(f"cannot read the potential {text!r}; write it like Ni_pv")
    return element, element + underscore + variant


def _mesh(text: str) -> Any:
    if not (match := re.fullmatch(r"(G?)\s*" + r"[X×, ]+".join([r"([1-9]\d*)"] * 3), text.upper())):
        raise SettingsError(f"cannot read the k-points {text!r}; write them like 4x4x1 or G4x4x1")
    build = Kpoints.gamma_automatic if match[1] else Kpoints.monkhorst_automatic
    return build(tuple(map(int, match.groups()[1:])))
