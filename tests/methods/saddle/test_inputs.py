"""What a search is given: checks at submission, periodic images, and band files."""

from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms, FixCartesian, FixedLine, FixScaled, FixSubsetCom, Hookean
from ase.io import read, write
from ase.mep import NEB
from ase.optimize import FIRE
from hypothesis import given
from hypothesis import strategies as st

from hessflow.errors import HessflowError, SettingsError, StructureError
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.methods.saddle.reaction import Reaction
from hessflow.methods.saddle.space import held_coordinates
from hessflow.readers.bands import read_band
from tests.methods.saddle.systems import HOP, band_over, gold, hop, with_free_top_layer
from tests.systems import on_platinum

MAKER = SellaRefineMaker("emt")


@pytest.mark.parametrize(
    "constraint", [FixSubsetCom([12]), Hookean(12, 8, k=5, rt=1.5), FixedLine(12, (1, 0, 0))]
)
def test_a_constraint_that_sella_would_misread_is_refused_at_submission(constraint):
    initial, final = hop()
    final.constraints.append(constraint)
    for structure in (final, [initial, final]):
        with pytest.raises(StructureError, match=type(constraint).__name__):
            MAKER.make(structure)


def changed(atoms, **attributes):
    for name, value in attributes.items():
        setattr(atoms, name, value)
    return atoms


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda a, b: {"to": a}, "same structure"),
        (lambda a, b: {"to": b[::-1]}, "same order"),
        (lambda a, b: {"to": changed(b, cell=b.cell * 1.02)}, "another cell"),
        (lambda a, b: {"to": changed(b, positions=b.positions + 0.1)}, "fixed atoms differ"),
        (lambda a, b: {"to": b, "breaking": [(8, 12)]}, "for a guess"),
        (lambda a, b: {"structure": [a, b], "to": b}, "its own end points"),
        (lambda a, b: {"structure": [a]}, "at least 2"),
        (lambda a, b: {"structure": molecule("H2O")}, "gas"),
        (
            lambda a, b: {
                "structure": changed(a, constraints=[FixAtoms(range(13))]),
                "adsorbate": [12],
            },
            "12 are fixed",
        ),
        (lambda a, b: {"breaking": [(12, 13)]}, "atoms 0 to 12"),
        (lambda a, b: {"breaking": (8, 12)}, "list like"),
        (lambda a, b: {"breaking": [(0, 1)]}, "both atoms are fixed"),
        (lambda a, b: {"breaking": [(8, 12)], "forming": [(12, 8)]}, "once"),
    ],
)
def test_bad_input_is_refused_at_submission(arguments, message):
    initial, final = hop()
    with pytest.raises(HessflowError, match=message):
        MAKER.make(**{"structure": initial} | arguments(initial, final))


@pytest.mark.parametrize("setting", [{"preset": "x"}, {"fmax": 0}, {"max_steps": 0}, {"images": 2}])
def test_bad_settings_are_named(setting):
    with pytest.raises(SettingsError, match=next(iter(setting))):
        SellaRefineMaker("emt", **setting)


@given(st.floats(-2.3, 2.3), st.floats(-6, 6), st.floats(-6, 6))
def test_wrapping_changes_no_atoms_path(move, x, y):
    initial = on_platinum(Atoms("CO", [(0, 0, 0), (0.9, 0, 0.7)]), 1.9)
    final = initial.copy()
    final.positions[-2:] += [(move, 0, 0), (move + 0.8, 0, -0.2)]
    expected = final.positions[-2:] - initial.positions[-2:]
    for atoms in initial, final:
        atoms.translate((x, y, 0))
        atoms.wrap()
    path = Reaction.of([initial, final]).images
    assert path[1] - path[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("length", [HOP, -HOP])
def test_halfway_across_the_cell_the_files_own_way_is_kept(length):
    assert np.diff(Reaction.of(hop(length)).images[:, 0, 0]) == pytest.approx(length)


def test_a_held_coordinate_that_differs_between_the_images_is_refused():
    initial, final = hop()
    final.constraints.append(FixCartesian(12, (True, False, False)))
    with pytest.raises(StructureError, match="atom 12 is held, yet moves"):
        MAKER.make(initial, to=final)


def test_the_constraints_of_any_image_count():
    initial, final = hop()
    initial.set_constraint()
    assert Reaction.of([initial, final]).moving.tolist() == [12]


def test_vasps_flags_hold_cartesian_directions_or_are_refused():
    atoms = on_platinum(size=(2, 2, 2))
    atoms.set_constraint([FixAtoms(range(4)), FixScaled(4, (True, True, False))])
    write("POSCAR", atoms)
    held = held_coordinates(Reaction.of([read("POSCAR")]).system.atoms)
    assert held[3:6].tolist() == [[True] * 3, [True, True, False], [False] * 3]
    atoms.set_constraint(FixScaled(4, (True, False, False)))
    with pytest.raises(StructureError, match="atom 4 has the flags F T T"):
        MAKER.make(atoms)


@given(order=st.permutations(range(12)))
def test_the_slab_atoms_of_a_final_state_may_be_in_any_order(order):
    initial, final = map(with_free_top_layer, hop())
    plain, shuffled = (Reaction.of([initial, end]) for end in (final, final[[*order, 12]]))
    assert np.array_equal(shuffled.images, plain.images)
    assert np.array_equal(shuffled.moving, plain.moving)


def test_a_band_whose_first_image_is_written_twice_is_whole():
    images = band_over("bridge")
    write("band.traj", [images[0], *images])
    assert len(read_band(Path("band.traj"))) == len(images) + 1


def gold_positions(images):
    return np.array([image.positions[-1] for image in images])


def test_an_optimisers_trajectory_gives_its_last_band():
    images = band_over("bridge", count=5)
    for image in images:
        image.calc = EMT()
    with FIRE(NEB(images, method="improvedtangent"), trajectory="neb.traj", logfile=None) as fire:
        fire.run(1e-6, steps=3)
    assert gold_positions(read_band("neb.traj")) == pytest.approx(gold_positions(images))
    first = gold_positions(band_over("bridge", count=5))
    assert gold_positions(read_band("neb.traj@:5")) == pytest.approx(first)


def test_vasps_folders_give_the_latest_of_each_image():
    images = band_over("bridge", count=4)
    for number, image in enumerate(images):
        Path(f"neb/{number:02}").mkdir(parents=True)
        write(f"neb/{number:02}/POSCAR", gold("ontop") if number == 1 else image)
    write("neb/01/CONTCAR.gz", images[1], format="vasp")
    Path("neb/20240101").mkdir()
    Path("neb/02/CONTCAR").touch()
    assert gold_positions(read_band("neb")) == pytest.approx(gold_positions(images))
    Path("neb/03/POSCAR").unlink()
    with pytest.raises(StructureError, match="03/POSCAR: no such file"):
        read_band("neb")
    Path("neb/02").rename("elsewhere")
    with pytest.raises(StructureError, match="no folder 02"):
        read_band("neb")
