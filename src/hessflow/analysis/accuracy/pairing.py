"""Match each method's Hessians with a reference's, by structure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hessflow.errors import SettingsError
from hessflow.physics.thermo import Spectra
from hessflow.readers.ase_methods import method_named
from hessflow.schemas.flags import HARMLESS_TO_MODES, Flag
from hessflow.schemas.vibration import Kind
from hessflow.store import ResultStore
from hessflow.store.digests import Digest, numbers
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
COMPARABLE = set(Flag) - {Flag.PARTIAL_HESSIAN}
TRAINED_ON = "left out as fine-tuned on"


@dataclass(frozen=True)
class Pairing:
    """Frames of digests. Each of a method's ``pairs`` has the row of ``truths`` that it predicts
    as ``truth``. Those that it was fine-tuned on are in ``trained`` instead. ``counts`` says, by
    method, what became of every result."""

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
    **filters: Any,
) -> Pairing:
    """``flagged`` keeps flagged references. A system has the labels of any of its results."""
    kind, labels = filters.pop("kind", None), filters.pop("labels", None)
    criteria({"kind": kind, "labels": labels})  # refuses what is no filter
    results = digest_frame(store, **filters)
    results = results[results["kind"] != Kind.GAS]
    if results.empty:
        raise SettingsError(
            f"no Hessians on surfaces in {store.name} match; `hessflow list` shows all"
        )
    results = results.assign(name=results["method"], method=told_apart(results))
    reference, known = _references(results, reference)
    others = results.drop(known.index)
    if methods:
        others = pd.concat([_named(others, method) for method in methods]).drop_duplicates("id")
    others = others.assign(key=keys_within_rounding(others, known))
    if labels:
        ids = digest_frame(store, labels=labels, **filters)["id"]
        keys = pd.concat([frame["key"][frame["id"].isin(ids)] for frame in (known, others)])
        known, others = (frame[frame["key"].isin(keys)] for frame in (known, others))
    if kind:  # the reference knows what a structure is; the potential may not have been told
        kinds = others["key"].map(dict(zip(known["key"], known["kind"], strict=True)))
        known, others = known[known["kind"] == kind], others[kinds.fillna(others["kind"]) == kind]
    if known.empty:
        raise SettingsError(f"no Hessians of {reference} on surfaces match those filters")
    truths, excluded = _usable(known, COMPARABLE if flagged else set())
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
        kept, excluded = _usable(own[matched], COMPARABLE if flagged else MODEL_ERRORS)
        kept = kept.assign(truth=rows[kept["key"]].to_numpy()).sort_values("truth")
        if len(kept) and (training := store.lookup(kept["id"].iloc[0]).method.training):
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


def digest_frame(store: ResultStore, **filters: Any) -> pd.DataFrame:
    """Its ``flags`` are only those that cast doubt on a Hessian."""
    frame = pd.DataFrame(store.digests(**filters), columns=Digest._fields)
    doubts = {
        flags: " ".join(flag for flag in flags.split() if flag not in HARMLESS_TO_MODES)
        for flags in frame["flags"].unique()
    }
    return frame.assign(flags=frame["flags"].map(doubts))


def spectra_of(results: pd.DataFrame, kinds: pd.Series | None = None) -> Spectra:
    kinds = results["kind"] if kinds is None else kinds
    sizes = np.fromiter(map(len, results["frequencies"].to_numpy()), int) // 8
    arrays = (numbers(results[field].to_numpy()) for field in ("eigenvalues", "frequencies"))
    return Spectra(sizes, (kinds == Kind.TRANSITION_STATE).to_numpy(), *arrays)


def _references(results: pd.DataFrame, name: str | None) -> tuple[str, pd.DataFrame]:
    """Set-ups of one functional, such as with and without spin, are pooled unless they compete."""
    if not name:
        names = sorted(results["name"][results["is_dft"]].unique())
        if not names:
            raise SettingsError(
                "there are no DFT Hessians; add some with `hessflow import` or `hessflow dft`, "
                "or name a potential as the --reference"
            )
        predicted = results["is_dft"] & results["key"].isin(results["key"][~results["is_dft"]])
        names = sorted(results["name"][predicted].unique()) or names
        if names[1:]:
            raise SettingsError(f"choose a --reference among {', '.join(names)}")
        (name,) = names
    known = _named(results, name)
    if known.drop_duplicates(["key", "model"])["key"].duplicated().any():
        set_ups = ", ".join(f"'{each}'" for each in sorted(known["method"].unique()))
        raise SettingsError(
            f"{name} has several set-ups for one structure; choose a --reference among {set_ups}"
        )
    return method_named(name), known


def _named(results: pd.DataFrame, method: str) -> pd.DataFrame:
    found = results[(results[["name", "method"]] == method_named(method)).any(axis=1)]
    if found.empty:
        names = ", ".join(sorted(results["method"].unique())) or "none"
        raise SettingsError(f"no Hessians of {method} match; there are {names}")
    return found


def told_apart(results: pd.DataFrame) -> pd.Series:
    """One name may stand for two models, such as a checkpoint that was trained further."""
    shared = results.groupby("method")["model"].transform("nunique") > 1
    if not shared.any():
        return results["method"]
    return results["method"].mask(shared, results["method"] + " #" + results["model"].str[:6])


def keys_within_rounding(results: pd.DataFrame, known: pd.DataFrame) -> pd.Series:
    """The key is rounded, so a file with few digits can change it and a small shift may not.

    The adsorbate's surroundings settle both cases.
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
    return numbers(results["surroundings"].to_numpy()).reshape(len(results), -1)


def _usable(results: pd.DataFrame, tolerated: set[Flag]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The newest result on each structure that has no other flags, and why the rest are out."""
    faults = {
        flags: next((flag for flag in flags.split() if flag not in tolerated), "")
        for flags in results["flags"].unique()
    }
    fault = results["flags"].map(faults)
    sound = results[fault == ""]
    kept = sound.sort_values("created").drop_duplicates("key", keep="last").sort_values("key")
    excluded = Counter("flagged " + fault[fault != ""]) + Counter(repeated=len(sound) - len(kept))
    return kept.reset_index(drop=True), dict(excluded)
