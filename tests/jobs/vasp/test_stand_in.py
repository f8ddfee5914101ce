"""The stand-in is worth something only if other people's readers take it for VASP."""

import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.calculators.vasp import Vasp
from ase.io import read
from pymatgen.io.vasp import Vasprun

from tests.jobs.vasp.runs import finished_run
from tests.systems import ase_frequencies, methoxy_on_platinum


def test_ase_and_pymatgen_read_its_output(tmp_path):
    atoms = methoxy_on_platinum((2, 2, 2))
    atoms.pbc, atoms.calc = True, EMT()
    folder = finished_run("run", atoms)
    for name in ("OUTCAR", "vasprun.xml"):
        frames = read(folder / name, ":")
        assert len(frames) == 31
        assert frames[0].get_potential_energy() == pytest.approx(atoms.get_potential_energy())
        forces = (each.get_forces(apply_constraint=False) for each in (frames[0], atoms))
        assert np.allclose(*forces, atol=1e-6)
    atoms.set_masses([195.08] * 8 + [12.011, 16, 1, 1, 1])
    expected = ase_frequencies(atoms, EMT(), range(8, 13), tmp_path)
    real, imaginary = Vasp().read_vib_freq((folder / "OUTCAR").read_text().split("\n"))
    listed = np.sort([*real, *np.negative(imaginary)]) * 8.065544
    assert listed == pytest.approx(expected, abs=0.01)
    parsed = Vasprun(folder / "vasprun.xml", parse_potcar_file=False)
    assert parsed.converged_electronic
    curvatures = -np.array(parsed.normalmode_eigenvals)
    assert np.sort(np.sign(curvatures) * abs(curvatures) ** 0.5 * 521.4708) == pytest.approx(
        expected, abs=0.05
    )
