"""Match each method's Hessians with a reference's, by structure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hessflow.analysis.reactions.energy_scales import ORIGIN, set_up_of
from hessflow.errors import SettingsError, action, setting
from hessflow.physics.thermo import Spectra
from hessflow.readers.method_names import method_named
from hessflow.schemas.document import id_of
from hessflow.schemas.fields import unpacked
from hessflow.schemas.flags import HARMLESS_TO_MODES, Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.filters import criteria
from hessflow.structures.identity import SAME_SURROUNDINGS

# At the reference's geometry these are the very errors being measured. Leaving such results out
# would flatter a model.
MODEL_ERRORS = {
    Flag.LARGE_FORCE,
    Flag.IMAGINARY_MODE,
    Flag.NO_REACTION_MODE,
    Flag.EXTRA_IMAGINARY_MODE,
    Flag.ASYMMETRIC_HESSIAN,
}
_COMPARABLE = set(Flag) - {Flag.PARTIAL_HESSIAN}
TRAINED_ON = "left out as fine-tuned on"


# The fields of a summary that statistics need, and their names in a `hessian_frame`
FRAME_COLUMNS = {name: name for name in ("id", "kind", "formula", "group", "method", "model")} | {
    "structure_key": "key",
    "adsorbate": "species",
    "is_dft": "is_dft",
    "flags": "flags",
    "created_at": "created",
    "eigenvalues": "eigenvalues",
    "standard_frequencies": "frequencies",  # so that isotopes do not count as errors
    "surroundings": "surroundings",
}
_MOST_LISTED = 5


@dataclass(frozen=True)
class Pairing:
    """Each method's results beside a reference's. The frames are parts of a `hessian_frame`.

    Attributes
    ----------
    reference, truths
        The reference's name, and its usable result on each structure.
    pairs
        By method. The column ``truth`` is the row of ``truths`` that each result predicts.
    counts
        By method, what became of every result.
    trained
        As ``pairs``, for the systems that a method was fine-tuned on.
    """

    reference: str
    truths: pd.DataFrame
    pairs: dict[str, pd.DataFrame]
    counts: dict[str, dict[str, int]]
    trained: dict[str, pd.DataFrame]


def pair(
    store: ResultStore,
    reference: str | None = None,
    methods: Sequence[str] = (),
    flagged: bool = False,
    *,
    whole_store: pd.DataFrame | None = None,
    **filters: Any,
) -> Pairing:
    """Pair results with the reference's on the same structure.

    Parameters
    ----------
    store
        An open store.
    reference, methods
        By default, the store's one DFT method and all others.
    flagged
        Whether to keep flagged references.
    whole_store
        The store's `hessian_frame`, if the caller has it already.
    **filters
        Which results to use; see `Filters`. A system has the labels of any of its results.
    """
    kind, labels = filters.pop("kind", None), filters.pop("labels", None)
    criteria({"kind": kind, "labels": labels})  # refuses what is no filter
    if whole_store is None or any(value is not None for value in filters.values()):
        results = read_hessian_frame(store, **filters)
    else:
        results = whole_store
    results = results[results["kind"] != Kind.GAS]
    if results.empty:
        raise SettingsError(
            f"no Hessians on surfaces in {store.name} match; {action('list')} shows all"
        )
    results = results.assign(name=results["method"], method=names_by_set_up(results))
    reference, known = _references(results, reference)
    others = results.drop(known.index)
    if methods:
        others = pd.concat([_named(others, method) for method in methods]).drop_duplicates("id")
    others = others.assign(key=keys_within_rounding(others, known))
    if labels:
        ids = store.ids(VibrationDocument, labels=labels, **filters)
        keys = pd.concat([frame["key"][frame["id"].isin(ids)] for frame in (known, others)])
        known, others = (frame[frame["key"].isin(keys)] for frame in (known, others))
    if kind:  # the reference knows what a structure is; the potential may not have been told
        kinds = others["key"].map(dict(zip(known["key"], known["kind"], strict=True)))
        known, others = known[known["kind"] == kind], others[kinds.fillna(others["kind"]) == kind]
    if known.empty:
        raise SettingsError(f"no Hessians of {reference} on surfaces match those filters")
    truths, excluded = _usable(known, _COMPARABLE if flagged else set())
    rows = pd.Series(range(len(truths)), index=truths["key"])
    pairs, counts = {}, {reference: {"used": len(truths)} | excluded}
    if (set_ups := truths["model"].nunique()) > 1:
        counts[reference]["set-ups pooled"] = set_ups
    trained = {}
    for method, own in others.groupby("method"):
        matched = own["key"].isin(rows.index)
        if not (methods or matched.any()) and own["is_dft"].all():
            continue  # another study's references
        unusable = int((own["key"].isin(known["key"]) & ~matched).sum())
        kept, excluded = _usable(own[matched], _COMPARABLE if flagged else MODEL_ERRORS)
        kept = kept.assign(truth=rows[kept["key"]].to_numpy()).sort_values("truth")
        example = store.lookup(kept["id"].iloc[0], VibrationDocument) if len(kept) else None
        if example and (training := example.method.training):
            seen = training.includes(_surroundings(kept))
            trained[method], kept = kept[seen], kept[~seen]
            excluded[TRAINED_ON] = int(seen.sum())
        pairs[method] = kept
        counts[method] = {
            "paired": len(kept),
            "of those flagged": int((kept["flags"] != "").sum()),
            "without a reference": int((~matched).sum()) - unusable,
            "reference excluded": unusable,
            "references not calculated": len(truths) - own["key"][matched].nunique(),
        } | excluded
    return Pairing(reference, truths, pairs, counts, trained)


def read_hessian_frame(store: ResultStore, **filters: Any) -> pd.DataFrame:
    """Return the `hessian_frame` of the stored results that match the filters."""
    return hessian_frame(store.summaries(fields=list(FRAME_COLUMNS), **filters), store)


def hessian_frame(summaries: dict[str, list[Any]], store: ResultStore) -> pd.DataFrame:
    """Return what statistics need of these results, one in each row.

    Besides the `FRAME_COLUMNS` it has ``origin``: where a result of unknown set-up was imported
    from, and blank for all others. Its ``flags`` are only those that cast doubt on a Hessian,
    joined by spaces.
    """
    columns = {name: summaries[field] for field, name in FRAME_COLUMNS.items()}
    columns["flags"] = [
        " ".join(flag for flag in flags if flag not in HARMLESS_TO_MODES) if flags else ""
        for flags in columns["flags"]
    ]
    columns["origin"] = _origins(columns["id"], columns["model"], store)
    return pd.DataFrame(columns)


def _origins(ids: list[str], models: list[str], store: ResultStore) -> list[str]:
    def origin(document: VibrationDocument) -> str:
        return set_up_of(document).parameters.get(ORIGIN, "")

    one_of_each = dict(zip(models, ids, strict=True))
    examples = store.get_all(list(one_of_each.values()), VibrationDocument)
    unknown = {each.method.model for each in examples if origin(each)}
    if not unknown:
        return [""] * len(ids)
    wanted = [id for id, model in zip(ids, models, strict=True) if model in unknown]
    origins = {each.id: origin(each) for each in store.get_all(wanted, VibrationDocument)}
    return [origins.get(id, "") for id in ids]


def spectra_of(results: pd.DataFrame, kinds: pd.Series | None = None) -> Spectra:
    """Return the spectra in a `hessian_frame`; as if of these ``kinds``, if they are given."""
    kinds = results["kind"] if kinds is None else kinds
    sizes = np.fromiter(map(len, results["frequencies"].to_numpy()), int) // 8  # bytes a number
    arrays = (unpacked(results[field].to_numpy()) for field in ("eigenvalues", "frequencies"))
    return Spectra(sizes, (kinds == Kind.TRANSITION_STATE).to_numpy(), *arrays)


def _references(results: pd.DataFrame, name: str | None) -> tuple[str, pd.DataFrame]:
    """Find the reference's name and results.

    Known set-ups of one functional, such as with and without spin, are pooled unless two cover one
    structure. Unknown ones never are.
    """
    if not name:
        if not (names := likely_references(results[results["is_dft"]], results)):
            raise SettingsError(
                f"there are no DFT Hessians; add some with {action('import')} or {action('dft')}, "
                f"or name a potential with {setting('reference')}"
            )
        if names[1:]:
            raise SettingsError(f"choose {setting('reference')} among {', '.join(names)}")
        (name,) = names
    known = _named(results, name)
    if (known["origin"] != "").any() and known["method"].nunique() > 1:
        origins = sorted(dict(zip(known["method"], known["origin"], strict=True)).items())
        listed = ", ".join(
            f"'{each}' ({origin or 'named'})" for each, origin in origins[:_MOST_LISTED]
        )
        raise SettingsError(
            f"{name} stands for {len(origins)} imports whose set-ups are unknown and may differ; "
            f"name their method with {action('import', 'FILE', method='NAME')}, "
            f"or choose one with {setting('reference')}, such as {listed}"
        )
    if known.drop_duplicates(["key", "model"])["key"].duplicated().any():
        set_ups = ", ".join(f"'{each}'" for each in sorted(known["method"].unique()))
        raise SettingsError(
            f"{name} has several set-ups for one structure; "
            f"choose {setting('reference')} among {set_ups}"
        )
    return method_named(name), known


def likely_references(among: pd.DataFrame, results: pd.DataFrame) -> list[str]:
    """Name the methods ``among`` some ``results`` that a potential predicts; if none, all.

    Both are parts of a `hessian_frame`, with the methods' plain names in the column ``name``.
    """
    potentials = results.loc[~results["is_dft"], ["key", "name"]].drop_duplicates()
    counts = among["key"].map(potentials["key"].value_counts())
    is_predicted = counts > ~among["is_dft"]  # a potential does not predict itself
    return sorted(among["name"][is_predicted].unique()) or sorted(among["name"].unique())


def _named(results: pd.DataFrame, method: str) -> pd.DataFrame:
    found = results[(results[["name", "method"]] == method_named(method)).any(axis=1)]
    if found.empty:
        names = ", ".join(sorted(results["method"].unique())) or "none"
        raise SettingsError(f"no Hessians of {method} match; there are {names}")
    return found


def names_by_set_up(results: pd.DataFrame) -> pd.Series:
    """Return each result's method, with a mark like `` #3fa9c1`` if that name has several set-ups.

    One name may stand for two models, such as a checkpoint that was trained further, or for
    imports of unknown set-up from two places.
    """
    set_ups = results["model"]
    if len(imported := results.loc[results["origin"] != "", ["model", "origin"]]):
        set_ups = set_ups.mask(
            results["origin"] != "", (imported["model"] + imported["origin"]).map(id_of)
        )
    shared = set_ups.groupby(results["method"]).transform("nunique") > 1
    if not shared.any():
        return results["method"]
    return results["method"].mask(shared, results["method"] + " #" + set_ups.str[:6])


def keys_within_rounding(results: pd.DataFrame, known: pd.DataFrame) -> pd.Series:
    """Return for each result the structure key of its partner in ``known``, or else its own id.

    Keys come from rounded positions, so a file with few digits can change one and a small shift
    may not. The adsorbate's surroundings settle both cases.
    """
    if results.empty:
        return results["key"]
    own, true = _surroundings(results), _surroundings(known)
    by_key = results["key"].map(dict(zip(known["key"], range(len(known)), strict=True)))
    partners = by_key.fillna(0).to_numpy(int, copy=True)
    same = by_key.notna().to_numpy() & (
        abs(own - true[partners]).max(axis=1) < 10 * SAME_SURROUNDINGS
    )
    strays = np.flatnonzero(~same)
    distances, partners[strays] = KDTree(true).query(own[strays], p=np.inf)
    alike = ["formula", "species"]
    are_alike = (
        results[alike].iloc[strays].to_numpy() == known[alike].iloc[partners[strays]].to_numpy()
    )
    same[strays] = (distances < SAME_SURROUNDINGS) & are_alike.all(axis=1)
    return results["id"].mask(same, known["key"].to_numpy()[partners])


def _surroundings(results: pd.DataFrame) -> np.ndarray:
    return unpacked(results["surroundings"].to_numpy()).reshape(len(results), -1)


def _usable(results: pd.DataFrame, tolerated: set[Flag]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The newest result on each structure that has no other flags, and why the rest are out."""
    faults = {
        flags: next((flag for flag in flags.split() if flag not in tolerated), "")
        for flags in results["flags"].unique()
    }
    fault = results["flags"].map(faults)
    sound = results.loc[fault == "", ["key", "created"]]
    newest = sound
    if not sound["key"].is_unique:
        newest = sound.sort_values("created").drop_duplicates("key", keep="last")
    # NumPy sorts text of a fixed width several times faster than pandas sorts objects.
    kept = results.loc[newest.index[newest["key"].to_numpy(str).argsort()]]
    excluded = Counter(f"flagged {flag}" for flag in fault[fault != ""])
    excluded += Counter(repeated=len(sound) - len(kept))
    return kept.reset_index(drop=True), dict(excluded)
