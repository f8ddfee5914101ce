"""ASE databases with a Hessian in each row's ``data``, under any key and with either sign."""

import logging
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any

import ase.db
import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Ints
from hessflow.errors import AdsorbateError, RunError, StructureError
from hessflow.methods.system import run_provenance
from hessflow.readers.ase_results import is_unknown, needs_name, renamed, stated_method
from hessflow.readers.exported import own_keys, summary_of, whole_document, with_exported_flags
from hessflow.readers.runs import (
    Imported,
    ImportOptions,
    NoHessianError,
    Run,
    coordinates_of,
)
from hessflow.readers.structures import refuse_other_database
from hessflow.readers.vasp.settings import UNKNOWN
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.labels import label_pairs, merged
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.constraints import is_fixed
from hessflow.structures.indices import Selection

CLEAR_MAJORITY = 0.9  # of the rows, whose traces must share a sign

logger = logging.getLogger(__name__)


def database_rows(
    path: Path, options: ImportOptions
) -> Iterator[tuple[str, Callable[[], Imported]]]:
    """Each row's name, as `read_structures` would select it, and what imports it."""
    try:
        refuse_other_database(path.absolute())
    except (StructureError, sqlite3.DatabaseError) as error:
        if getattr(error, "sqlite_errorname", "SQLITE_NOTADB") != "SQLITE_NOTADB":
            raise RunError(f"cannot read the database; it may be cut short ({error})") from error
        raise NoHessianError("not an ASE database") from None
    database = ase.db.connect(path.absolute(), type="db", use_lock_file=False)
    traces: dict[str, Counter[float]] = defaultdict(Counter)
    methods: dict[str, bool] = {}  # whether each name leaves the functional or the model unknown
    for row in database.select():
        with suppress(ValueError, TypeError):  # that row is refused later
            method = _method(row)
            methods[method.name] = is_unknown(method) or needs_name(method)
        for key, value in row.data.items():
            matrix = _as_matrix(value)
            # A 3×3 array may be a stress, a cell or the forces on three atoms.
            if matrix is not None and (len(matrix) > 3 or _is_named(key, options)):
                traces[key][np.sign(np.trace(matrix))] += 1
    key = _chosen_key(list(traces), options)
    negated = _is_negated(traces[key]) if options.negated is None else options.negated
    logger.warning("%s: Hessians from %r%s", path, key, ", with VASP's sign undone" * negated)
    kept: set[str] = set()

    def read(row: Any, source: str) -> Imported:
        method = _method(row)
        # One name for all would merge methods, or pass exported ML results off as DFT.
        is_settled = len(methods) > 1 or bool(summary_of(row))
        is_nameless = method.name == UNKNOWN or (
            methods[method.name] and sum(methods.values()) == 1
        )
        if is_nameless or not is_settled:
            method = renamed(method, options.method)
        elif renamed(method, options.method) != method:
            kept.add(method.name)
        whole = whole_document(row)
        if whole and _is_as_asked(whole, method, options):
            listed = whole.frequencies_cm.tolist() if isinstance(whole, VibrationDocument) else None
            return Imported(whole, listed)
        run = _run(row, key, -1 if negated else 1, method, source, path, options)
        imported = run.imported(run.system(options))
        if summary := summary_of(row):
            assert isinstance(imported.document, VibrationDocument)
            document = with_exported_flags(imported.document, row)
            return imported._replace(document=document, alias=summary.get("id"))
        return imported

    for number, row in enumerate(database.select()):
        source = f"{path}@{number}"
        yield source, partial(read, row, source)
    if kept:
        logger.warning("%s: --method does not rename rows of %s", path, ", ".join(sorted(kept)))


def _is_as_asked(exported: Document, method: Method, options: ImportOptions) -> bool:
    """Whether the options leave an exported result as it is."""
    if not isinstance(exported, VibrationDocument):
        return True
    return not (
        method != exported.method
        or (options.transition_state and exported.kind is Kind.MINIMUM)
        or (options.freeze_slab and Flag.SLAB_VIBRATES in exported.flags)
        or options.adsorbate is not None
        or options.negated
    )


def _as_matrix(value: Any) -> Floats | None:
    """From (3n, 3n), or ASE's (n, 3, n, 3)."""
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        return None
    size = isqrt(array.size)
    shapes = (size, size), (size // 3, 3, size // 3, 3)
    fits = array.dtype.kind == "f" and size and size % 3 == 0 and array.shape in shapes
    return array.reshape(size, size) if fits else None


def _is_named(key: str, options: ImportOptions) -> bool:
    return key == options.hessian_key if options.hessian_key else "hess" in key.lower()


def _chosen_key(keys: list[str], options: ImportOptions) -> str:
    if not keys:
        raise NoHessianError("no row's data has a Hessian")
    named = [key for key in keys if _is_named(key, options)]
    if len(fitting := named if named or options.hessian_key else keys) != 1:
        raise RunError(f"choose the Hessians' key among {', '.join(keys)} with --hessian-key")
    return fitting[0]


def _is_negated(signs: Counter[float]) -> bool:
    """Bonds are stiffer than barriers, so a true Hessian has a positive trace, even at a saddle."""
    if max(signs[1], signs[-1]) < CLEAR_MAJORITY * (signs[1] + signs[-1]):
        raise RunError(
            f"cannot tell the Hessians' sign: {signs[1]} have a positive trace and {signs[-1]} a "
            "negative one; give --negated or --not-negated"
        )
    return signs[-1] > signs[1]


def _method(row: Any) -> Method:
    if summary_of(row) and "method" in row.data:
        return Method.model_validate(row.data["method"])
    stated = stated_method(row.get("calculator", UNKNOWN), row.get("calculator_parameters", {}))
    method = renamed(stated, str(row.key_value_pairs.get("method", "")))
    on_surfaces = summary_of(row).get("trained_on_surfaces")
    return method.model_copy(update={"trained_on_surfaces": on_surfaces})


def _run(
    row: Any, key: str, sign: int, method: Method, source: str, path: Path, options: ImportOptions
) -> Run:
    if row.data.get(key) is None:
        raise NoHessianError(f"the row has no {key!r}")
    if (matrix := _as_matrix(row.data[key])) is None:
        raise RunError(f"{key!r} is not a matrix of 3n × 3n numbers")
    atoms = row.toatoms()
    listed, count = row.data.get("indices"), len(matrix) // 3
    coordinates = coordinates_of(_vibrating(atoms, listed, count, options.adsorbate))
    # A matrix over all atoms has empty rows for those that stood still.
    displaced = matrix.any(axis=0) & matrix.any(axis=1)
    if not displaced.any():
        raise RunError("the Hessian is all zeros")
    kind = str(row.get("kind", "")).lower().replace(" ", "_")
    return Run(
        # An unknown set-up goes by where it came from, and an export may gather several.
        source=summary_of(row).get("source") or source,
        atoms=atoms,
        coordinates=coordinates[displaced],
        matrix=sign * matrix[np.ix_(displaced, displaced)],
        method=method,
        provenance=run_provenance(path.parent.absolute(), 0),
        energy=row.get("energy"),
        forces=row.get("forces"),
        step=options.step,
        transition_state=kind in (Kind.TRANSITION_STATE, "ts", "saddle"),
        labels=merged(label_pairs(summary_of(row).get("labels")), own_keys(row)),
    )


def _vibrating(atoms: Atoms, listed: Any, count: int, selection: Selection | None) -> Ints:
    everything, free = np.arange(len(atoms)), np.flatnonzero(~is_fixed(atoms))
    if count == len(atoms) and (listed is None or len(listed) != count):
        return everything
    if listed is not None:
        if len(listed) != count:
            raise RunError(f"the Hessian covers {count} atoms, but 'indices' lists {len(listed)}")
        return everything[listed]
    adsorbate: list[int] = []
    with suppress(AdsorbateError):
        adsorbate = find_adsorbate(atoms, selection).indices
    fitting = {tuple(chosen) for chosen in (free.tolist(), adsorbate) if len(chosen) == count}
    if len(fitting) == 1:
        return np.array(fitting.pop())
    raise RunError(
        f"the Hessian covers {count} atoms, but neither the free atoms nor the adsorbate are "
        "clearly those; name them with --adsorbate, or list them in the row's data as 'indices'"
    )
