"""Commands for transition states."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from hessflow.cli import options
from hessflow.cli.console import note
from hessflow.cli.groups import Destination, Filters
from hessflow.errors import SettingsError, StructureError

if TYPE_CHECKING:
    from ase import Atoms

    from hessflow.cli.inputs import Input


def refine(
    *,
    files: options.Files,
    potential: options.Potential,
    band: Annotated[
        bool,
        Option("--band", help="Each FILE is a NEB (a file or VASP's folder), or an image of one."),
    ] = False,
    to: Annotated[
        str | None, Option(metavar="FILE", help="The final states; FILE... are the initial ones.")
    ] = None,
    breaking: Annotated[
        list[str] | None, Option("--break", metavar="I-J", help="A bond that must break.")
    ] = None,
    forming: Annotated[
        list[str] | None, Option("--form", metavar="I-J", help="A bond that must form.")
    ] = None,
    preset: Annotated[
        Literal["guided", "paper"], Option(help="paper: one run of Sella with its table 3.")
    ] = "guided",
    adsorbate: options.Adsorbate = None,
    fmax: Annotated[float, Option(help="The force to reach, in eV/Å.")] = 0.01,
    max_steps: Annotated[int, Option(help="Sella's step limit, over all attempts.")] = 500,
    images: Annotated[int, Option(help="With --to: the band's images, with its ends.")] = 10,
    freeze_slab: Annotated[bool, Option("--freeze-slab", help="Move only the adsorbate.")] = False,
    dft: options.DFTCheck = None,
    stock: options.Stock = False,
    temperature: options.Temperature = 300.0,
    labels: options.Labels = None,
    destination: Destination,
) -> None:
    """Find and verify transition states, from guesses, bands or end points."""
    from hessflow.analysis.conditions import Conditions
    from hessflow.cli import batch, saddle_tables
    from hessflow.jobs.saddle import SellaRefineMaker
    from hessflow.methods.saddle.attempts import sella_class

    if band and to:
        raise SettingsError("a band has its own end points; give --band or --to")
    conditions, named = Conditions.checked(temperature=temperature), options.parse_labels(labels)
    maker = SellaRefineMaker(
        potential, preset, fmax, max_steps, images, freeze_slab, dft, not stock
    )
    bonds = {"breaking": _bonds(breaking), "forming": _bonds(forming)}
    inputs, later = _read_bands(files) if band else _read_ends(files, to)

    def make_job(source: str, atoms: "Atoms") -> Any:
        structure = [atoms, *later[source]] if later else atoms
        return maker.make(structure, adsorbate, **bonds, source=source, labels=named)

    if not destination.submit:
        sella_class()  # without the extra, fail once and before any work
    batch.carry_out(
        inputs, make_job, destination, conditions, saddle_tables.REFINE, maker, adsorbate
    )


def searches(
    *,
    dft: Annotated[
        str | None, Option(metavar="METHOD", help="Whose DFT checks to use, if there are several.")
    ] = None,
    only: Filters,
    method: options.Method = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Tabulate how many transition-state searches converged, were verified and agree with DFT."""
    from hessflow.analysis.saddles import search_statistics
    from hessflow.cli.console import print_json
    from hessflow.cli.saddle_tables import print_statistics
    from hessflow.store import open_store

    filters = only.given(method=method)
    with open_store(store, create=False) as results:
        rows = search_statistics(results, dft, **filters)
    if not rows:
        note(f"No such searches in {results.name}; `hessflow refine` adds some.")
    if json:
        print_json(rows)
    elif rows:
        print_statistics(rows)


def _bonds(texts: list[str] | None) -> list[tuple[int, int]]:
    bonds = []
    for text in texts or ():
        if not (match := re.fullmatch(r"\s*(\d+)\s*[-,]\s*(\d+)\s*", text)):
            raise SettingsError(
                f"cannot read the bond {text!r}; write two atom indices, like 36-37"
            )
        bonds.append((int(match[1]), int(match[2])))
    return bonds


def _read_bands(files: list[str]) -> "tuple[list[Input], dict[str, list[Atoms]]]":
    """The first images, and by their source the later ones."""
    from hessflow.readers.bands import read_bands

    inputs: list[Input] = []
    later = {}
    for source, images in read_bands(files):
        if isinstance(images, StructureError):
            inputs.append((source, images))
        else:
            first, *later[source] = images
            inputs.append((source, first))
    return inputs, later


def _read_ends(files: list[str], to: str | None) -> "tuple[list[Input], dict[str, list[Atoms]]]":
    """As `_read_bands`. Final states pair with initial ones in order; a single one serves all."""
    from hessflow.cli.inputs import read_inputs

    initials = read_inputs(files)
    if to is None:
        if len(files) == len(initials) == 2:
            note("Each file is a guess at a saddle. If they are end points, use --to.", "yellow")
        return initials, {}
    finals = read_inputs([to])
    if isinstance(error := finals[0][1], StructureError):
        raise StructureError(f"{to}: {error}")
    if len(finals) not in (1, len(initials)):
        raise SettingsError(
            f"{to} has {len(finals)} structures for {len(initials)} initial states; "
            "choose among them with @INDEX"
        )
    inputs, later = [], {}
    for (source, initial), (name, final) in zip(initials, finals * len(initials), strict=False):
        inputs.append((f"{source} → {name}", initial))
        later[inputs[-1][0]] = [final]
    return inputs, later
