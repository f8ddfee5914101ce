import json

import numpy as np
import pytest
from ase import constraints
from ase.calculators.emt import EMT

from hessflow.schemas.geometry import Geometry
from tests.systems import methoxy_on_platinum


@pytest.mark.parametrize(
    "constraint",
    [
        constraints.FixAtoms([0, 5]),
        constraints.FixCartesian([12, 13], (True, False, True)),
        constraints.FixScaled([12], (False, True, True)),
        constraints.FixedLine([12], (0, 1, 1)),
        constraints.FixedPlane([12], (0, 1, 1)),
        constraints.FixBondLengths([(12, 13)]),
        constraints.Hookean(12, 13, k=10, rt=1.0),
        constraints.FixSubsetCom([12, 13]),
    ],
    ids=lambda constraint: type(constraint).__name__,
)
def test_a_structure_passes_through_json_whole(constraint):
    atoms = methoxy_on_platinum()
    atoms.set_constraint(constraint)
    atoms.set_initial_magnetic_moments(np.arange(17) / 2)
    atoms.set_masses(np.arange(1.0, 18))
    copy = Geometry.model_validate(
        json.loads(Geometry.from_atoms(atoms).model_dump_json())
    ).to_atoms()
    assert copy == atoms
    for name in ("tags", "masses", "initial_magmoms"):
        assert copy.arrays[name].tolist() == atoms.arrays[name].tolist()
    atoms.calc, copy.calc = EMT(), EMT()
    assert copy.get_forces() == pytest.approx(atoms.get_forces())
    assert abs(copy.get_forces() - copy.get_forces(apply_constraint=False)).max() > 1e-3
