import numpy as np
import pytest
from ase.build import molecule

from hessflow import (
    HessflowError,
    calibrate,
    compare,
    gibbs_correction,
    load_calibration,
    next_hessians,
    open_store,
)
from tests.accuracy import REFERENCE, noise, random_hessian, result, template
from tests.systems import vibrate

MODEL = "sevennet:model"
TEMPLATES = [template(symbols) for symbols in ("O", "N", "OH", "CO", "NH", "NO", "COH", "NOH")]


def systems(numbers, distort, scatter=0.0):
    """Pairs in which the model gives ``distort(true Hessian, species)``."""
    for number in numbers:
        rng, document = np.random.default_rng(number), TEMPLATES[number % len(TEMPLATES)]
        true = random_hessian(rng, len(document.hessian.matrix))
        own = distort(true, document.species) + noise(rng, len(true), scatter)
        yield result(document, number, MODEL, own), result(document, number, REFERENCE, true)


def fitted(store, count, *arguments):
    store.save(*(document for pair in systems(range(count), *arguments) for document in pair))
    return calibrate(store)


def softened(scale, offset):
    return lambda true, _: (true - offset * np.eye(len(true))) / scale


@pytest.mark.parametrize(
    ("scale", "offset", "form"),
    [(1, 0, "none"), (1, -0.24, "offset"), (1.2, 0, "scale"), (0.9, 0.5, "scale and offset")],
)
def test_a_known_distortion_is_found_in_its_simplest_form(scale, offset, form):
    with open_store() as store:
        fit = fitted(store, 16, softened(scale, offset))
    assert fit.form == form
    assert (fit.adjustment.scale, fit.adjustment.offset) == pytest.approx((scale, offset), abs=2e-3)
    own, true = next(systems([103], softened(scale, offset)))
    for isotopes in [], ["18O"]:
        corrected = gibbs_correction(own, calibration=fit, isotopes=isotopes, temperature=700)
        expected = gibbs_correction(true, isotopes=isotopes, temperature=700)
        assert corrected.gibbs_correction_ev == pytest.approx(
            expected.gibbs_correction_ev, abs=1e-3
        )
        assert (corrected.calibration, expected.calibration) == (fit.id, None)


def by_adsorbate(true, species):
    return true + (1.5 if "N" in species else 0.0) * np.eye(len(true))


def test_residuals_help_known_adsorbates_and_not_the_held_out_score():
    with open_store() as store:
        fit = fitted(store, 48, by_adsorbate, 0.05)
        table = compare(store, calibrated=True).table.set_index("method")["gibbs_mae_ev"]
    assert fit.form.endswith("with residuals")
    errors = [
        gibbs_correction(own, calibration=fit).gibbs_correction_ev
        - gibbs_correction(true).gibbs_correction_ev
        for own, true in systems(range(100, 124), by_adsorbate, 0.05)
    ]
    assert np.abs(errors).mean() < table[MODEL] / 4
    assert table[f"{MODEL} calibrated"] > table[MODEL] / 2


@pytest.mark.parametrize("temperature", [300, 900])
def test_the_error_bars_cover_nine_in_ten_new_systems(temperature):
    distortion = softened(1.1, 0.3), 0.3
    with open_store() as store:
        fit = fitted(store, 240, *distortion)
    covered = []
    for own, true in systems(range(1000, 1400), *distortion):
        corrected = gibbs_correction(own, calibration=fit, temperature=temperature)
        expected = gibbs_correction(true, temperature=temperature).gibbs_correction_ev
        covered.append(abs(corrected.gibbs_correction_ev - expected) <= corrected.error_ev)
    assert 0.85 <= np.mean(covered) <= 0.95


def test_a_calibration_is_stored_copied_and_kept_to_its_model(store, location, cli):
    fit = fitted(store, 48, by_adsorbate, 0.05)
    assert calibrate(store).id == fit.id
    assert load_calibration(store, fit.id[:8]) == fit
    assert "97 copied" in cli(f"copy '{location}' hessflow.db").err
    rows = cli(f"gibbs --calibration {fit.id} --json").rows
    assert {(row["method"], row["calibration"]) for row in rows} == {(MODEL, fit.id)}
    assert "from another model" in cli(f"gibbs {fit.training_ids[0]} --calibration {fit.id}").err
    assert "not a calibration" in cli(f"gibbs --calibration {fit.training_ids[0]}").err
    assert fit.id[:10] in cli("list").err
    assert f"--calibration {fit.id[:10]}" in cli("calibrate").out
    assert gibbs_correction(vibrate(molecule("H2")), calibration=fit).error_ev is None


def test_the_next_hessian_is_of_a_common_adsorbate_that_dft_has_not_seen():
    unseen, rng = template("NNH"), np.random.default_rng(0)
    with open_store() as store:
        fit = fitted(store, 24, softened(1.1, 0), 0.2)
        store.save(*(own for own, _ in systems(range(100, 140), softened(1.1, 0))))
        store.save(*(result(unseen, 200 + n, MODEL, random_hessian(rng, 9)) for n in range(5)))
        ranked = next_hessians(store, fit)
    assert ranked[["adsorbate", "results", "references"]].iloc[0].tolist() == [unseen.species, 5, 0]
    assert ranked["results"].sum() == 45


def test_too_few_systems_are_refused():
    with open_store() as store, pytest.raises(HessflowError, match="needs 9 systems"):
        fitted(store, 8, softened(1, 0))


def test_nothing_held_out_depends_on_its_own_reference():
    def shifted(true, species):
        return by_adsorbate(true, species) - 4 * np.eye(len(true))

    def held_out(changed):
        with open_store(f"{len(changed)}.db") as store:
            for number, (own, true) in enumerate(systems(range(48), shifted, 0.05)):
                matrix = true.hessian.matrix * (1.05 if number in changed else 1)
                store.save(own, result(true, number, REFERENCE, matrix))
            fit, comparison = calibrate(store), compare(store, calibrated=True)
        assert fit.form == "offset, with residuals"
        ids = np.repeat([int(id[:8], 16) for id in fit.training_ids], fit.unseen.sizes)
        nested = comparison.predictions[f"{MODEL} calibrated"].spectra.frequencies
        return ids, [fit.unseen.predicted, nested, fit.seen.predicted]

    ids, before = held_out([])
    family, one = held_out(range(2, 48, 8))[1], held_out([2])[1]
    for old, new, own in zip(
        before, [*family[:2], one[2]], [ids % 8 == 2] * 2 + [ids == 2], strict=True
    ):
        assert new[own] == pytest.approx(old[own], abs=1e-9)
        assert new[~own] != pytest.approx(old[~own], abs=1e-3)


def test_a_kind_without_references_gets_no_error_bar():
    with open_store() as store:
        fit = fitted(store, 16, softened(1.1, 0))
    saddle = result(TEMPLATES[0], 99, MODEL, np.diag([-1.0, 2, 3]), is_saddle=True)
    assert gibbs_correction(saddle, calibration=fit).error_ev is None
