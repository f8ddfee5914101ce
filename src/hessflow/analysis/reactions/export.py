"""Write the tables of a mechanism's steps, species and overall reactions."""

from pathlib import Path

from pandas import DataFrame, concat

from hessflow.analysis.columns import Row
from hessflow.analysis.export import records, write_table
from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.analysis.reactions.study import Study
from hessflow.analysis.typesetting import Table
from hessflow.files import TABLES, check_output

FOR_A_PAPER = ".md", ".tex"
LIMITS = "^(potential_scale|limiting_|overpotential|largest_chemical)"
NOT_FOR_PRINT = (
    "^(ids|molecules|stoichiometry|site_area|energy_barrier|rate_(forward|reverse)|gibbs_ev|"
    "overall_delta_g_ev|electrons)|log10"
)


def export_reactions(
    result: ReactionEnergies | Study,
    path: str | Path | None = None,
    *,
    species: str | Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write the tables of a study or of some reactions, for a paper or for a program.

    Parameters
    ----------
    result
        From `run_study` or `reaction_energies`.
    path
        A file for the steps. One that ends in .tex or .md is typeset with a caption, and also has
        the species, the overall reactions and their limiting potentials. One that ends in .csv or
        .json is in full precision.
    species
        A file of its own for the species, in any of those formats.
    overwrite
        Whether existing files may be replaced.
    """
    steps_file, species_file = (Path(each) if each else None for each in (path, species))
    for file in (steps_file, species_file):
        check_output(file, TABLES, overwrite)
    energies = result.found() if isinstance(result, Study) else [result]
    problems = result.problems if isinstance(result, Study) else []
    lacking = [f"On {each.surface}, step {each.step} is incomplete." for each in problems]
    formation = dict.fromkeys(each.formation_note for each in energies)
    states = Table(_for_print(result.states), " ".join(["Species.", *formation]))
    if steps_file and steps_file.suffix.lower() in FOR_A_PAPER:
        more = [] if species_file else [states]
        more += _overall_tables(result.overall)
        notes = dict.fromkeys(note for each in energies for note in each.caption_notes)
        caption = " ".join(["Steps.", *notes, *lacking])
        write_table(_for_print(result.steps), steps_file, caption, more)
    elif steps_file:
        tables = (each.steps_with_overall() for each in energies)
        write_table(concat(tables, ignore_index=True), steps_file)
    if species_file and species_file.suffix.lower() in FOR_A_PAPER:
        rows, caption = states
        write_table(rows, species_file, caption)
    elif species_file:
        write_table(result.states, species_file)


def _overall_tables(overall: DataFrame) -> list[Table]:
    """The limiting potentials stand apart, once each, since they do not depend on U."""
    if overall.empty:
        return []
    if "limiting_step" not in overall:
        return [Table(_for_print(overall), "Overall reactions.")]
    limits = overall.filter(regex=f"^(surface|method|route|temperature_k|ph)$|^pressure_|{LIMITS}")
    is_repeated = limits.drop(columns=limits.filter(regex=LIMITS)).duplicated()
    tables = [Table(_for_print(limits[~is_repeated]), "Limiting potentials.")]
    if "overall_reaction" in overall:
        reactions = overall.drop(columns=overall.filter(regex=LIMITS))
        tables.insert(0, Table(_for_print(reactions), "Overall reactions."))
    return tables


def _for_print(table: DataFrame) -> list[Row]:
    return records(table.drop(columns=table.filter(regex=NOT_FOR_PRINT)))
