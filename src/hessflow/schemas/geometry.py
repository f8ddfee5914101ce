"""A structure that passes unchanged through JSON, BSON and a launchpad."""

import json
from importlib.util import find_spec
from typing import Any

from ase import Atoms
from pydantic import Field

from hessflow.errors import StructureError
from hessflow.schemas.fields import FloatArray, Record

_OPTIONAL_ARRAYS = ("tags", "masses", "initial_magmoms", "initial_charges")
_VACUUM = 10.0  # Å on each side of a slab that has no third cell vector, which pymatgen needs
_ELECTRONIC_STATE = {"charge": "the charge", "spin": "the spin, which is the multiplicity 2S + 1,"}


class Geometry(Record):
    """An ``ase.Atoms`` without its calculator. Unlike pymatgen's, it keeps every constraint."""

    numbers: list[int]
    positions: FloatArray = Field(description="(atom, 3), Å")
    cell: FloatArray = Field(description="(3, 3), Å")
    pbc: tuple[bool, bool, bool]
    arrays: dict[str, list[Any]] = Field(
        description="Tags, masses (amu), moments and charges, if set"
    )
    constraints: list[dict[str, Any]] = Field(description="As ASE's todict writes them")
    info: dict[str, int] = Field(description="Total charge and spin multiplicity, if set")

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> "Geometry":
        """Copy a structure, without its calculator."""
        try:
            constraints = [constraint.todict() for constraint in atoms.constraints]
        except (AttributeError, NotImplementedError) as error:
            raise StructureError(f"a constraint cannot be stored: {error}") from error
        state = {key: atoms.info[key] for key in _ELECTRONIC_STATE if key in atoms.info}
        for key, value in state.items():
            if value not in range(-99, 100):
                raise StructureError(
                    f"{_ELECTRONIC_STATE[key]} must be a whole number, not {value}"
                )
        return cls(
            numbers=atoms.numbers.tolist(),
            positions=atoms.positions,
            cell=atoms.cell.array,
            pbc=atoms.pbc.tolist(),
            arrays={
                name: atoms.arrays[name].tolist() for name in _OPTIONAL_ARRAYS if atoms.has(name)
            },
            constraints=json.loads(json.dumps(constraints, default=lambda array: array.tolist())),
            info={key: int(value) for key, value in state.items()},
        )

    def to_atoms(self, constrained: bool = True) -> Atoms:
        """Return new ``ase.Atoms``, with the constraints unless ``constrained`` is false."""
        atoms = Atoms(self.numbers, self.positions, cell=self.cell, pbc=self.pbc, info=self.info)
        for name, values in self.arrays.items():
            atoms.new_array(name, values, int if name == "tags" else float)
        if constrained:
            from ase.constraints import dict2constraint  # it imports much of SciPy

            atoms.set_constraint([dict2constraint(entry) for entry in self.constraints])
        return atoms

    def to_pymatgen(self) -> Any:
        """A ``Structure``, or a ``Molecule`` for a gas without a cell.

        Fixed atoms and directions become selective dynamics. pymatgen has no other constraints.
        """
        if not find_spec("pymatgen"):
            raise StructureError("this needs pymatgen: install it, or use geometry.to_atoms()")
        from pymatgen.core import Molecule, Structure
        from pymatgen.io.ase import AseAtomsAdaptor

        atoms, charge = self.to_atoms(), self.info.get("charge", 0)
        if atoms.cell.rank < 3 and not any(self.pbc):
            state = {"charge": charge, "spin_multiplicity": self.info.get("spin")}
            return AseAtomsAdaptor.get_structure(atoms, Molecule, charge_spin_check=False, **state)
        if open_axes := [axis for axis in range(3) if not self.cell[axis].any()]:
            atoms.center(vacuum=_VACUUM, axis=open_axes)
        return AseAtomsAdaptor.get_structure(atoms, Structure, charge=charge or None)


def as_atoms(structure: Any) -> Atoms:
    """From ``ase.Atoms``, pymatgen's classes, or a `Geometry`, its dictionary or its JSON."""
    if isinstance(structure, Atoms):
        return structure
    if isinstance(structure, dict) and "json" in structure:
        return Geometry.model_validate_json(structure["json"]).to_atoms()
    if isinstance(structure, Geometry) or (isinstance(structure, dict) and "arrays" in structure):
        return Geometry.model_validate(structure).to_atoms()
    if hasattr(structure, "to_ase_atoms"):
        atoms = structure.to_ase_atoms(msonable=False)
        # A Molecule defaults to the lowest spin, even for O2: only a higher one is a choice.
        if hasattr(structure, "spin_multiplicity"):
            atoms.info |= {"charge": structure.charge} if structure.charge else {}
            if structure.spin_multiplicity > 2:
                atoms.info["spin"] = structure.spin_multiplicity
        return atoms
    raise StructureError(
        f"expected ase.Atoms or a pymatgen Structure, not {type(structure).__name__}; "
        "read a file with ase.io.read, or give a result's .geometry"
    )
