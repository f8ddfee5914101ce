"""Structures in the files of Quantum ESPRESSO and CP2K."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ase import units
from ase.io import write

from hessflow.errors import StructureError
from hessflow.readers.bands import read_band
from hessflow.readers.structures import read_structures
from hessflow.structures.indices import is_fixed
from tests.dft_codes import QE
from tests.needs import missing
from tests.systems import on_platinum

SLAB = Path(__file__).with_name("runs") / "espresso/slab"
SPECIES = "ATOMIC_SPECIES\nCu1 63.5 Cu.upf\nO 16.0 O.upf\n"


def read(name, text):
    Path(name).write_text(text)
    ((_, atoms),) = read_structures(name)
    return atoms


def test_every_bravais_lattice_is_quantum_espressos():
    if not (program := QE / "bin/ibrav2cell.x").exists():
        missing("ibrav2cell.x; `make test` installs it")
    sizes = ", ".join(f"celldm({n})={x}" for n, x in enumerate((6, 1.2, 1.5, 0.1, 0.2, 0.3), 1))
    for ibrav in (*range(1, 15), -3, -5, -9, 91, -12, -13):
        system = f"&system ibrav={ibrav}, {sizes}"
        printed = subprocess.check_output([program], input=f"{system}, angle=3*0 /\n", text=True)
        cell = np.array(re.findall(r"-?\d+\.\d{15}", printed), dtype=float).reshape(3, 3)
        text = f"{system}, nat=1, ntyp=2 /\n{SPECIES}ATOMIC_POSITIONS\nO 0.5 0 0\n"
        atoms = read("a.in", text)
        assert atoms.cell.array == pytest.approx(cell * units.Bohr, abs=1e-6), ibrav
        assert atoms.positions[0] == pytest.approx([3 * units.Bohr, 0, 0])


@pytest.mark.parametrize(
    "lattice",
    [
        "ibrav = 6, A = 3.0, C = 12.d0\n /\n",
        "ibrav=0, A=3\n /\ncell_parameters {alat}\n1 0 0\n0 1 0 ! b\n0 0 4\n",
        "ibrav=0\n /\n CELL_PARAMETERS angstrom\n3 0 0\n\n0 3 0\n0 0 1.2D1\n",
    ],
)
def test_an_input_of_pw_x_as_people_type_it(lattice):
    atoms = read(
        "scf.txt",
        f"\ufeff &Control\n /\n &System\n nat=2, ntyp=2, {lattice}{SPECIES}"
        " atomic_positions (alat)\n  # the slab\n Cu1 0 0 1.d0 0 0 0\n O 1/2 0 1.5 ! on top\n",
    )
    assert atoms.cell.array == pytest.approx(np.diag([3, 3, 12]))
    assert atoms.positions == pytest.approx(np.array([[0, 0, 3], [1.5, 0, 4.5]]))
    assert (str(atoms.symbols), is_fixed(atoms).tolist()) == ("CuO", [True, False])


def test_an_output_of_pw_x_with_notices_or_with_no_energy():
    text, given = (SLAB / "scf.out").read_text(), read_structures(str(SLAB / "scf.in"))[0][1]
    noticed = text.replace("     Current dim", "     ATOMIC_POSITIONS: units set to alat\n Current")
    assert noticed != text
    for each in noticed, (SLAB / "scf.in").read_text() + text, text.partition("End of self")[0]:
        assert read("job.o123", each).positions == pytest.approx(given.positions, abs=1e-5)


def test_the_input_and_the_path_of_neb_x():
    images = "".join(
        f"{name}_IMAGE\nATOMIC_POSITIONS angstrom\nCu1 0 0 0 {held}\nO {x} 0 2\n"
        for name, x, held in (("FIRST", 0, "0 0 0"), ("INTERMEDIATE", 0.5, ""), ("LAST", 1, ""))
    )
    Path("neb.in").write_text(
        "BEGIN\nBEGIN_ENGINE_INPUT\n&SYSTEM\nibrav=1, A=9, nat=2, ntyp=2\n/\n"
        f"{SPECIES}BEGIN_POSITIONS\n{images}END_POSITIONS\nEND_ENGINE_INPUT\nEND\n"
    )
    band = read_band("neb.in")
    assert [(image[1].x, is_fixed(image)[0]) for image in band] == [(0, 1), (0.5, 1), (1, 1)]
    write("path.axsf", band, format="xsf")
    text = re.sub("(?m)^ *29 ", "Cu1 ", Path("path.axsf").read_text())
    Path("path.axsf").write_text(re.sub("(?m)^", " ", text))
    assert [image[1].x for image in read_band("path.axsf")] == pytest.approx([0, 0.5, 1])


def test_an_input_of_cp2k_with_variables_and_other_files():
    atoms = on_platinum()
    write("slab.xyz", [on_platinum("H"), atoms], format="xyz")
    Path("held.inc").write_text("&constraint\n&fixed_atoms\nlist 1..${LAST}\n&end\n&end\n")
    a, b, c = atoms.cell.lengths() / units.Bohr
    found = read(
        "opt.inp",
        "@SET LAST 4 # atoms\n&motion\n@INCLUDE 'held.inc'\n&end motion\n&force_eval\n&subsys\n"
        f"&cell\n@IF $LAST == 5\nABC 1 1 1\n@ENDIF\nABC [bohr] {a} {b} {c}\n"
        "ALPHA_BETA_GAMMA 90 90 60\n&end\n"
        "&topology\ncoord_file_name slab.xyz\ncoord_file_format xyz\n&end\n&end\n&end\n",
    )
    assert found.cell.array == pytest.approx(atoms.cell.array)
    assert found.positions == pytest.approx(atoms.positions)
    assert (str(found.symbols), is_fixed(found).sum()) == ("Pt12O", 4)


def test_scaled_coordinates_and_kinds_in_cp2k():
    atoms = read(
        "a-1.restart",
        "&FORCE_EVAL\n&SUBSYS\n&CELL\nA 4 0 0\nB 0 4 0\nC 0 0 8\n&END\n&COORD\nFe_up 1/2 0 0\n"
        "top 0 0 0.25\nUNIT angstrom\nSCALED T\n&END\n&KIND top\nELEMENT O\n&END\n&END\n&END\n",
    )
    assert (str(atoms.symbols), atoms.positions.tolist()) == ("FeO", [[2, 0, 0], [0, 0, 2]])
    with pytest.raises(StructureError, match="over 100 files"):
        read("loop.inp", "&GLOBAL\n@INCLUDE loop.inp\n")
