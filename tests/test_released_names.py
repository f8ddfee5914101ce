"""What version 0.1.0 offered to programs is still there.

released_names.json lists its commands and their options, the keys that each printed as JSON, and
its Python names with their parameters. Add to that list, but never take from it.
"""

import inspect
import json
from operator import attrgetter
from pathlib import Path

import pytest
from ase.build import add_adsorbate, fcc100, fcc111, molecule
from ase.constraints import FixAtoms
from ase.io import write
from typer.main import get_command

import hessflow
from hessflow.cli import app

RELEASED = json.loads(Path(__file__).with_name("released_names.json").read_text())
EMT = "ase:ase.calculators.emt.EMT"


def lacking(released, present):
    return {name: lost for name in released if (lost := set(released[name]) - set(present[name]))}


def options_by_command():
    return {
        name: [
            word
            for each in command.params
            for word in (*each.opts, *each.secondary_opts)
            if word[0] == "-"
        ]
        for name, command in get_command(app).commands.items()
    }


def parameters_of(name):
    """With a * before those that must be given by keyword, and a ** for any others."""
    marks = {"POSITIONAL_OR_KEYWORD": "{}", "KEYWORD_ONLY": "*{}", "VAR_POSITIONAL": "*"}
    parameters = inspect.signature(attrgetter(name)(hessflow)).parameters.values()
    return [marks.get(each.kind.name, "**").format(each.name) for each in parameters]


def adsorbed(slab, symbol, height, site):
    slab.set_constraint(FixAtoms(range(len(slab))))
    add_adsorbate(slab, symbol, height, site)
    return slab


def keys_by_command(cli, launchpad):
    """Run a small study, and gather the keys that each command prints."""
    keys = {}

    def run(name, line):
        outcome = cli(f"{line} --json")
        assert outcome.status == 0, outcome.err
        keys[name] = sorted({key for row in outcome.rows for key in row})
        return outcome.rows

    systems = [(metal, symbol) for metal in ("Pt", "Pd", "Ni") for symbol in "CNO"]
    write("set.traj", [adsorbed(fcc111(m, (2, 2, 2), vacuum=6), s, 1.2, "fcc") for m, s in systems])
    write("guess.traj", adsorbed(fcc100("Al", (2, 2, 2), vacuum=6), "Au", 2.0, "bridge"))
    write("O2.xyz", molecule("O2"))
    rows = run("vib", "vib set.traj@: O2.xyz -p emt --relax")
    with hessflow.open_store() as store:
        write("relaxed.traj", [store.get(row["id"]).geometry.to_atoms() for row in rows[:-1]])
    run("reactions", "reactions 'O2(g) + 2* -> 2 O*' --surface Pt --compute -T 300 --pressure O2=1")
    run("dft", f"dft relaxed.traj@: --calculator {EMT}")
    run("dft --single-point", f"dft relaxed.traj@0 --calculator {EMT} --single-point")
    run("dft --write-only", "dft relaxed.traj@0 --write-only --potcar-spec")
    run("predict", "predict -p emt")
    run("compare", "compare")
    run("calibrate", "calibrate")
    run("refine", f"refine guess.traj -p emt --dft {EMT}")
    run("searches", "searches")
    run("cpes", f"cpes relaxed.traj@2 -p emt --tolerance 0.05 --dft {EMT}")
    run("list", "list")
    run("gibbs", "gibbs")
    run("show", f"show {rows[0]['id']}")
    run("lookup", "lookup OH")
    cli("export all.db --surface Ni --method emt")
    run("import", "import all.db --store other.db")
    run("vib --submit", f"vib relaxed.traj@0 -p emt --submit --store {launchpad}")
    run("status", f"status --store {launchpad}")
    return keys


def test_commands_keep_their_options():
    assert not lacking(RELEASED["options"], options_by_command())


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_python_names_keep_their_parameters(name):
    released, present = RELEASED["parameters"][name], parameters_of(name)
    by_position = [each for each in released if "*" not in each]
    assert present[: len(by_position)] == by_position
    if "**" not in present:
        assert {each.strip("*") for each in released} <= {each.strip("*") for each in present}


def test_types_keep_their_attributes():
    present = {}
    for name in RELEASED["attributes"]:
        kind = getattr(hessflow, name)
        fields = [field for each in kind.__mro__ for field in inspect.get_annotations(each)]
        present[name] = [*dir(kind), *fields]
    assert not lacking(RELEASED["attributes"], present)


def test_commands_keep_their_json_keys(cli, mongod):
    assert not lacking(RELEASED["keys"], keys_by_command(cli, mongod.uri()))
