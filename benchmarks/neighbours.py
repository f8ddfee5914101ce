"""Time hessflow's neighbour search beside those of vesin, matscipy, pymatgen and ASE.

    pip install vesin matscipy pymatgen
    python -m benchmarks.neighbours

The slabs are Pt(111), open along z. "Skewed" is the same slab in a cell sheared by three of its
first vector. "Moving" is the pairs of five adsorbate atoms in many geometries, as a Hessian or an
energy map asks for; pymatgen searches around those atoms alone, and the others search each whole
geometry. Times are of the CPU, in ms. A library that finds other pairs is marked "wrong".
Last comes what each costs a new process: its import, and two atoms that are 500 Å apart.
"""

import subprocess
import sys
import time

import ase.neighborlist
import matscipy.neighbours
import numpy as np
import vesin
from ase.build import add_adsorbate, fcc111, molecule
from pymatgen.optimization.neighbors import find_points_in_spheres

from hessflow.structures.neighbours import Lattice, SplitNeighbours

BOND, MODEL = 3.2, 6.0  # Å
MOVING = 5
FAR_APART = {
    "hessflow": "from hessflow.structures.neighbours import Lattice as L; L(a).pairs_among(p, 1.5)",
    "vesin": "import vesin; vesin.ase_neighbor_list('ij', a, 1.5)",
    "matscipy": "import matscipy.neighbours as m; m.neighbour_list('ij', a, 1.5)",
    "pymatgen": "from pymatgen.optimization.neighbors import find_points_in_spheres as f; "
    "f(p, p, 1.5, a.pbc.astype(int), a.cell.array)",
}
IN_NEW_PROCESS = """
import ase, re, scipy.spatial, time
a = ase.Atoms("H2", [[1, 1, 1], [290, 290, 290]], cell=[300] * 3)
p, started = a.positions, time.process_time()
{}
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(f"{{time.process_time() - started:.2f}} s, {{int(peak) >> 10}} MB")
"""


def slab(size, shear=0):
    atoms = fcc111("Pt", size, vacuum=8)
    add_adsorbate(atoms, molecule("CH4"), 3.0)
    atoms.cell[1] += shear * atoms.cell[0]
    return atoms


def ours(atoms, cutoff):
    return Lattice(atoms).pairs_among(atoms.positions, cutoff)[:2]


def with_vesin(atoms, cutoff):
    search = vesin.NeighborList(cutoff=cutoff, full_list=False, n_threads=1)
    return search.compute(atoms.positions, atoms.cell.array, atoms.pbc, "ijD")[:2]


def halved(neighbour_list):
    def search(atoms, cutoff):
        first, second, _ = neighbour_list("ijD", atoms, cutoff)
        return first[first < second], second[first < second]

    return search


def around(centres, atoms, cutoff):
    others, cell = atoms.positions, atoms.cell.array
    first, second, images, _ = find_points_in_spheres(
        others, centres, cutoff, atoms.pbc.astype(np.int64), cell
    )
    return first, second, others[second] + images @ cell - centres[first]


WHOLE = {
    "hessflow": ours,
    "vesin": with_vesin,
    "matscipy": halved(matscipy.neighbours.neighbour_list),
    "pymatgen": halved(lambda _, atoms, cutoff: around(atoms.positions, atoms, cutoff)),
    "ASE": halved(ase.neighborlist.neighbor_list),
}


def count_whole(name, atoms, cutoff):
    first, second = WHOLE[name](atoms, cutoff)
    return np.count_nonzero(first != second)


def count_moving(name, atoms, geometries):
    """The pairs of a moving atom with the slab."""
    frozen = len(atoms) - MOVING
    if name == "hessflow":
        split = SplitNeighbours(atoms, np.arange(frozen, len(atoms)), MODEL)
        return np.count_nonzero(split.moving_pairs(geometries)[0].second < frozen)
    if name == "pymatgen":  # to its advantage, without the pairs among the moving atoms
        return len(around(geometries.reshape(-1, 3), atoms[:frozen], MODEL)[0])
    atoms, count = atoms.copy(), 0
    for positions in geometries:
        atoms.positions[frozen:] = positions
        first, second = WHOLE[name](atoms, MODEL)
        count += np.count_nonzero((first < frozen) != (second < frozen))
    return count


def report(case, count, *arguments, names=tuple(WHOLE)):
    cells, expected = [], count("hessflow", *arguments)
    for name in names:
        times = []
        while sum(times) < 0.1:
            started = time.process_time()
            found = count(name, *arguments)
            times.append(time.process_time() - started)
        cells.append(f"{1000 * min(times):10.2f}" if found == expected else f"{'wrong':>10}")
    print(f"{case:34}", *cells, flush=True)


def main():
    print(" " * 34, *(f"{name:>10}" for name in WHOLE))
    for size, shear in ((3, 3, 3), 0), ((6, 6, 4), 0), ((6, 6, 4), 3), ((35, 35, 4), 0):
        for cutoff in BOND, MODEL:
            atoms = slab(size, shear)
            case = f"{len(atoms)} atoms{', skewed' if shear else ''}, {cutoff} Å"
            report(case, count_whole, atoms, cutoff)
    for size, count in ((3, 3, 4), 1), ((3, 3, 4), 31), ((3, 3, 4), 1000), ((10, 10, 4), 31):
        atoms = slab(size)
        shifts = np.random.default_rng(0).normal(0, 0.1, (count, MOVING, 3))
        case = f"{len(atoms)} atoms, moving in {count}"
        geometries = atoms.positions[-MOVING:] + shifts
        report(case, count_moving, atoms, geometries, names=list(WHOLE)[:-1])
    for name, search in FAR_APART.items():
        print(f"new process, {name}:", end=" ", flush=True)
        subprocess.run([sys.executable, "-c", IN_NEW_PROCESS.format(search)], check=True)


if __name__ == "__main__":
    main()
