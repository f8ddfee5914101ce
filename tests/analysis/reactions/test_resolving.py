import numpy as np
import pytest
from ase.constraints import FixAtoms
from hypothesis import given
from hypothesis import strategies as st

from hessflow import CalculatorSinglePointMaker, HessflowError, MLVibrationMaker, run
from hessflow.analysis.reactions.energy_scales import difference, set_up_of
from hessflow.analysis.reactions.results import reaction_energies
from hessflow.errors import Wording, worded_for
from hessflow.flows.missing import missing_references
from hessflow.flows.references import ReferencesMaker, gas_molecule
from hessflow.importing import import_runs
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.structures.indices import is_fixed
from hessflow.structures.slab import Slab
from tests.analysis.reactions.surfaces import (
    HOP,
    OXYGEN,
    changed,
    covered,
    first_row,
    relaxed,
    slab,
)
from tests.systems import scrambled

VASP = {"name": "vasp:RPBE", "backend": "vasp", "fingerprint": "rpbe", "is_dft": True}
OC20 = {"name": "sevennet:7net-omni:oc20", "backend": "sevennet", "task": "oc20"}


def slab_of(atoms):
    return Slab.of(atoms, is_fixed(atoms))


def alloy(*gold):
    atoms = slab(size=(3, 3, 3))
    atoms.symbols[list(gold)] = "Au"
    return atoms


@given(seed=st.integers(0, 10**6))
def test_a_slab_is_the_same_with_a_dimple_in_any_frame(seed):
    dimpled = alloy(18, 19)
    dimpled.positions[18:] += np.random.default_rng(seed).uniform(-0.3, 0.3, (9, 3))
    assert slab_of(alloy(18, 19)).matches(slab_of(scrambled(dimpled, seed)[0]))


def test_slabs_differ_by_arrangement_cell_and_fixed_atoms():
    looser, strained, sunken = (alloy(18, 19) for _ in range(3))
    looser.set_constraint(FixAtoms(range(9)))
    strained.set_cell(strained.cell * 1.01, scale_atoms=True)
    sunken.positions[:9, 2] -= 0.1
    for other in (alloy(18, 22), alloy(18, 10), alloy(18), looser, strained, sunken):
        assert not slab_of(alloy(18, 19)).matches(slab_of(other))


def test_the_lowest_free_energy_wins_at_each_temperature(scratch, documents):
    soft = documents["O fcc"]
    stiff = changed(soft, -0.1)
    hessian = stiff.hessian.model_copy(update={"matrix": 4 * soft.hessian.matrix})
    heavy = soft.geometry.to_atoms()
    heavy[-1].mass = 18
    isotope = changed(soft, -0.001, geometry=Geometry.from_atoms(heavy))
    flagged = changed(soft, -5, flags=[Flag.UNCONVERGED])
    scratch.save(stiff.model_copy(update={"hessian": hessian}), soft, isotope, flagged)
    scratch.save(documents["O2"], documents["slab"])
    table = reaction_energies(OXYGEN, scratch, temperature=[100, 1000]).species.set_index("id")
    assert table["temperatures_k"][[stiff.id, soft.id]].tolist() == [[100], [1000]]
    assert table["status"][flagged.id] == "flagged"
    row = first_row(OXYGEN, scratch, allow="unconverged")
    assert (row["ids"][0], row["flags"]) == (flagged.id, ["unconverged"])


@pytest.mark.parametrize(
    ("reactions", "message"),
    [
        ("C* -> C*", r"no result for C\*; add them with `hessflow vib.*`hessflow study`"),
        ("CO + 2* -> C* + O*", r"(?s)CO\(g\): no result; add --compute.*C\*: no result on this"),
        ("O*[site=bridge] -> O*", "every result is flagged.*--allow imaginary_mode"),
        ("O2 + 2* -> TS -> 2 O*", "no transition state of O2 on this slab; run `hessflow refine"),
        ("2 N* -> TS -> (N+N)**", r"\(N\+N\)\*\*: no result.*let `hessflow study` find it"),
        ("O2 + 2* -> TS -> 2 O*", "no transition state.*let `hessflow study` find it"),
    ],
)
def test_what_is_lacking_is_named(platinum, reactions, message):
    with pytest.raises(HessflowError, match=message):
        reaction_energies(reactions, platinum)


def test_a_formula_that_fits_two_molecules_is_refused(scratch, documents):
    isomers = [
        changed(documents["O fcc"], species=name, adsorbate_formula="C2H3")
        for name in ("CH2CH", "CCH3")
    ]
    scratch.save(*isomers)
    with pytest.raises(HessflowError, match="may be CH2CH or CCH3"):
        first_row("C2H3* -> C2H3*", scratch)
    assert first_row(f"CH2CH* -> C2H3*[id={isomers[1].id[:8]}]", scratch)["ids"] == [
        each.id for each in isomers
    ]


def test_a_step_that_keeps_its_slabs_needs_no_clean_one(scratch, documents):
    scratch.save(*(documents[name] for name in ("O fcc", "O hcp", "hop")))
    barrier = documents["hop"].energy_ev - documents["O fcc"].energy_ev
    assert first_row(HOP, scratch)["energy_barrier_forward_ev"] == pytest.approx(barrier)


def test_a_search_stands_for_the_step_that_it_descends_to(scratch, platinum, documents):
    scratch.save(documents["O fcc"], documents["O hcp"])
    ends = [documents[name].geometry for name in ("O fcc", "O hcp")]
    saddle = run(SellaRefineMaker("emt", images=5).make(ends[0], to=ends[1]), scratch)
    row, expected = first_row(HOP, scratch), first_row(HOP, platinum)
    assert saddle.id in row["ids"]
    assert row["barrier_forward_ev"] == pytest.approx(expected["barrier_forward_ev"], abs=2e-3)


def test_other_slabs_never_mix(scratch, platinum, documents):
    scratch.save(*documents.values())
    wide = relaxed(covered(clean=slab(size=(3, 2, 2))), scratch, {"surface": "wide $x$"})
    frozen = relaxed(covered(), scratch, {"slab": "frozen"}, freeze_slab=True)
    with pytest.raises(HessflowError, match=r"(?s)several surfaces.*fixed atoms: 8"):
        first_row(OXYGEN, scratch)
    with pytest.raises(HessflowError, match="the clean slab: no energy"):
        first_row(OXYGEN, scratch, surface="slab=frozen")
    surfaces = [documents["O hcp"].id[:8], "wide $x$", "slab=frozen"]
    for flow in missing_references(OXYGEN, scratch, surface=surfaces):
        run(flow, scratch)
    assert not missing_references(OXYGEN, scratch, surface=surfaces)
    steps = reaction_energies(OXYGEN, scratch, surface=surfaces).steps
    assert steps["delta_g_ev"][0] == first_row(OXYGEN, platinum)["delta_g_ev"]
    assert [ids[0] for ids in steps["ids"][1:]] == [wide.id, frozen.id]
    assert steps["surface"].is_unique
    rigid = run(CalculatorSinglePointMaker("ase:ase.calculators.emt.EMT").make(slab()), scratch)
    expected = 2 * (frozen.energy_ev - rigid.energy_ev) - documents["O2"].energy_ev
    assert steps["delta_e_ev"][2] == pytest.approx(expected)
    scratch.save(changed(documents["slab"], -1, geometry=Geometry.from_atoms(slab())))  # top free
    assert first_row(OXYGEN, scratch, surface="slab=frozen")["delta_e_ev"] == steps["delta_e_ev"][2]


def test_a_frequency_run_that_fixed_its_dimpled_slab_needs_the_clean_one(
    scratch, platinum, documents
):
    atoms = documents["N fcc"].geometry.to_atoms()
    atoms.set_constraint(FixAtoms(range(8)))
    run(MLVibrationMaker("emt").make(atoms), scratch)
    step = "N2 + 2* -> 2 N*"
    with pytest.raises(HessflowError, match="--slab FILE"):
        missing_references(step, scratch)
    with pytest.raises(HessflowError, match="not the one under"):
        missing_references(step, scratch, slab(free_layers=0))
    run(*missing_references(step, scratch, slab()), scratch)
    expected = first_row(step, platinum)["delta_g_ev"]
    assert first_row(step, scratch)["delta_g_ev"] == pytest.approx(expected, abs=1e-3)


def as_vasp(document, energy=0.0, **parameters):
    usual = {"ENCUT": "350", "KPOINTS": "4 4 1", "POTCAR": "PAW_PBE O 08Apr2002"}
    return changed(document, energy, VASP | {"parameters": usual | parameters})


def test_dft_settings_never_mix(scratch, platinum, documents):
    scratch.save(as_vasp(documents["O hcp"], NELECT="86"), as_vasp(documents["O fcc"], IBRION="5"))
    scratch.save(as_vasp(documents["slab"], -1, KPOINTS="6 6 1"))
    scratch.save(as_vasp(documents["O2"], -1, ENCUT="500"))
    scratch.save(as_vasp(documents["O2"], -1, POTCAR="PAW_PBE O_s 07Sep2000"))
    with pytest.raises(HessflowError, match=r"(?s)clean slab.*KPOINTS.*O2\(g\).*does not mix"):
        first_row(OXYGEN, scratch)
    scratch.save(as_vasp(documents["slab"]), as_vasp(documents["O2"], KPOINTS="1 1 1", ISPIN="2"))
    assert first_row(OXYGEN, scratch)["delta_g_ev"] == first_row(OXYGEN, platinum)["delta_g_ev"]
    scratch.save(as_vasp(documents["O fcc"], -1, KPOINTS="6 6 1"))
    with pytest.raises(HessflowError, match=r"KPOINTS is \d \d 1 and \d \d 1"):
        first_row(OXYGEN, scratch)


def test_hubbard_terms_are_compared_by_element(scratch, platinum, documents):
    def with_u(name, elements, u, energy=0.0):
        parameters = {
            "ENCUT": "350",
            "LDAU": "T",
            "POTCAR": ", ".join(f"PAW_PBE {each} 08Apr2002" for each in elements),
            "LDAUL": " ".join("2" if each else "-1" for each in u),
            "LDAUU": " ".join(map(str, u)),
            "LDAUJ": " ".join("0" for _ in u),
        }
        method = {"name": "vasp:RPBE+U", "fingerprint": "u", "parameters": parameters}
        scratch.save(changed(documents[name], energy, VASP | method))

    with_u("O hcp", ["O", "Pt"], [0, 4])
    with_u("slab", ["Pt"], [3], -1)
    with_u("O2", ["O"], [6], -1)
    scratch.save(as_vasp(documents["O2"], -1, LASPH="T"))
    with pytest.raises(HessflowError, match=r"(?s)U of Pt is 3 .* and 4 .*O2\(g\): no result"):
        first_row(OXYGEN, scratch)
    with_u("slab", ["Pt"], [4])
    scratch.save(as_vasp(documents["O2"]))  # a molecule is run without +U
    expected = first_row("O2 + 2* -> 2 O*[site=hcp]", platinum)["delta_g_ev"]
    assert first_row(OXYGEN, scratch)["delta_g_ev"] == expected
    with_u("O fcc", ["Pt", "O"], [5, 0], -1)
    with pytest.raises(HessflowError, match=r"(?s)several methods.*U of Pt"):
        first_row(OXYGEN, scratch)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"ldauu": "[4, 0]"}, {"ldauu": "[4.0, 0, 0]"}, None),
        ({"ldauu": "[4, 0]"}, {"ldauu": "[5, 0]"}, "ldauu is 4 and 5"),
        ({"ldau_luj.Fe.U": "4"}, {"ldau_luj.Fe.U": "4", "ldau_luj.O.U": "0"}, None),
        ({"ldau_luj.Fe.U": "4"}, {"ldau_luj.Fe.U": "4", "ldau_luj.Ni.U": "6"}, "unset and 6"),
        ({"pseudopotentials.O": "a"}, {"pseudopotentials.H": "b", "system.nat": "9"}, None),
        ({"pseudopotentials.O": "a"}, {"pseudopotentials.O": "b"}, "of O is a and b"),
        ({"system.degauss": "0.1"}, {"system.degauss": "0.2"}, "degauss"),
    ],
)
def test_the_settings_of_ase_calculators_are_compared(documents, first, second, message):
    method = documents["O2"].method
    found = difference(*(method.model_copy(update={"parameters": p}) for p in (first, second)))
    assert found == message or message in found


def test_dft_results_are_not_told_to_run_a_potential(scratch, documents):
    scratch.save(as_vasp(documents["O fcc"]))
    with pytest.raises(HessflowError, match="hessflow dft FILE --transition-state") as error:
        first_row("NO + 2* -> TS -> N* + O*", scratch)
    assert "--compute" not in str(error.value)
    assert "--potential" not in str(error.value)


def test_dft_energies_with_ml_corrections(scratch, platinum, documents):
    scratch.save(*(documents[name] for name in ("O fcc", "O2", "slab")))
    with pytest.raises(
        HessflowError, match=r"O\*: has no energy from vasp:RPBE; run `hessflow dft"
    ):
        first_row(OXYGEN, scratch, energy_method="vasp:RPBE")

    def single_point(name, shift, lift=0.0, **parameters):
        atoms = documents[name].geometry.to_atoms()[::-1]
        atoms.positions[0, 2] += lift
        maker = CalculatorSinglePointMaker("ase:ase.calculators.emt.EMT")
        scratch.save(point := as_vasp(run(maker.make(atoms), "other.db"), shift, **parameters))
        return point

    point = single_point("O fcc", -10.3)
    for name, shift in {"slab": -10, "O2": -0.2, "O hcp": -50}.items():
        single_point(name, shift)
    single_point("slab", -10.2, lift=0.012)  # DFT's own minimum lacks the adsorbate's strain
    expected = first_row("O2 + 2* -> 2 O*[site=fcc]", platinum)["delta_g_ev"] - 0.4
    row = first_row(OXYGEN, scratch, energy_method="VASP:RPBE")
    assert row["delta_g_ev"] == pytest.approx(expected)
    assert row["method"] == "vasp:RPBE energies + emt corrections"
    single_point("slab", -11, KPOINTS="6 6 1")
    with pytest.raises(HessflowError, match=r"do not mix: KPOINTS.*--energy-method ID"):
        first_row(OXYGEN, scratch, energy_method="vasp:RPBE")
    assert first_row(OXYGEN, scratch, energy_method=point.id)["delta_g_ev"] == row["delta_g_ev"]


def test_dft_geometries_count_from_the_dft_slab(scratch, platinum, documents):
    run(MLVibrationMaker("emt").make(documents["N fcc"].geometry), scratch)
    scratch.save(as_vasp(documents["N fcc"], -10), as_vasp(documents["N2"], -0.2))
    step, options = "N2 + 2* -> 2 N*", {"method": "emt", "energy_method": "vasp:RPBE"}
    assert not missing_references(step, scratch, **options)
    scratch.save(as_vasp(changed(documents["slab"], forces=documents["slab"].forces + 1), -10))
    with pytest.raises(HessflowError, match=r"clean slab: every result is flagged.*large_force"):
        first_row(step, scratch, **options)
    scratch.save(as_vasp(documents["slab"], -10))
    expected = first_row(step, platinum)["delta_g_ev"] + 0.2
    assert first_row(step, scratch, **options)["delta_g_ev"] == pytest.approx(expected)


def test_the_flags_of_a_dft_energy_count(scratch, documents):
    scratch.save(documents["O fcc"], documents["O hcp"], as_vasp(documents["O fcc"]))
    doubtful = changed(documents["O hcp"], flags=[Flag.IMAGINARY_MODE, Flag.LARGE_FORCE])
    scratch.save(as_vasp(doubtful))
    step, options = "O*[site=fcc] -> O*[site=hcp]", {"method": "emt", "energy_method": "vasp:RPBE"}
    with pytest.raises(HessflowError, match=r"--allow imaginary_mode$"):
        first_row(step, scratch, **options)
    assert first_row(step, scratch, allow="imaginary_mode", **options)["flags"] == [
        "imaginary_mode"
    ]


def test_an_allowed_flag_of_the_clean_slab_is_shown(scratch, documents):
    scratch.save(documents["O fcc"], documents["O2"])
    scratch.save(changed(documents["slab"], flags=[Flag.UNCONVERGED]))
    assert first_row(OXYGEN, scratch, allow="unconverged")["flags"] == ["unconverged"]


def test_each_name_shows_the_molecule_that_it_matched(scratch, documents):
    scratch.save(changed(documents["O2"], species="CH3OH", adsorbate_formula="CH4O"))
    result = reaction_energies("HOCH3 -> CH3OH", scratch)
    assert set(result.steps["molecules"][0].values()) == {"CH3OH"}
    assert result.species["molecule"].tolist() == ["CH3OH"]
    assert "Molecules: HOCH3(g) is CH3OH." in result.notes


def test_one_gas_has_one_name(scratch, documents):
    scratch.save(changed(documents["O2"], species="CH2CH2", adsorbate_formula="C2H4"))
    row = first_row("C2H4 -> CH2CH2", scratch, pressure={"C2H4": 0.1})
    assert (row["delta_g_ev"], row["pressure_C2H4_bar"]) == (0, 0.1)


def test_dft_gases_must_be_at_the_level_of_the_training_data(scratch, platinum, documents):
    scratch.save(changed(documents["O hcp"], 0, OC20), as_vasp(documents["O2"], -1, ENCUT="500"))
    (flow,) = missing_references(OXYGEN, scratch, gas_method="vasp:RPBE")
    assert [job.name.partition(":")[0] for job in flow.jobs] == ["ML slab relaxation"]
    scratch.save(changed(documents["slab"], 0, OC20))
    with pytest.raises(HessflowError, match="trained on vasp:RPBE with ENCUT = 350"):
        first_row(OXYGEN, scratch, gas_method="vasp:RPBE")
    scratch.save(as_vasp(documents["O2"]))
    expected = first_row("O2 + 2* -> 2 O*[site=hcp]", platinum)["delta_g_ev"]
    assert first_row(OXYGEN, scratch, gas_method="vasp:RPBE")["delta_g_ev"] == expected


def test_a_model_without_molecules_takes_gases_from_dft_or_the_user(scratch, platinum, documents):
    scratch.save(*(changed(documents[name], 0, OC20) for name in ("O hcp", "O2", "slab")))
    scratch.save(documents["O2"], as_vasp(documents["O2"], -0.5))
    with pytest.raises(HessflowError, match=r"cannot describe free molecules.*vasp:RPBE"):
        first_row(OXYGEN, scratch)
    with pytest.raises(HessflowError, match="trained on slabs alone"):
        ReferencesMaker("ocp:PaiNN-S2EF-OC20-All").make(OXYGEN)
    typed = {"gas_method": "emt", "energy": {"O2(g)": documents["O2"].energy_ev - 0.5}}
    expected = first_row(OXYGEN, platinum, correction={"O2": -0.5})["delta_g_ev"]
    for source, options in {"vasp:RPBE": {"gas_method": "vasp:RPBE"}, "the user": typed}.items():
        row = first_row(OXYGEN, scratch, **options)
        assert row["delta_g_ev"] == pytest.approx(expected)
        assert row["method"].endswith(f"gas energies from {source}")
    scratch.save(*documents.values())
    with pytest.raises(HessflowError, match="hold for one method"):
        first_row(OXYGEN, scratch, method=["emt", OC20["name"]], **typed)


def test_gas_molecules_are_found_by_bond_graph():
    assert gas_molecule("CH3OCH3").get_chemical_formula() == "C2H6O"
    assert gas_molecule("CH2").get_initial_magnetic_moments().sum() == 2
    assert len(gas_molecule("C2H4")) == 6
    with pytest.raises(HessflowError, match=r"may be CH3CH2OH or CH3OCH3"):
        gas_molecule("C2H6O")


def test_real_transition_states_go_to_their_own_steps(scratch, data):
    import_runs(data / "ru0001-hessians.db", scratch)
    steps = ["CHOH* + * -> TS -> CHO* + H*", "CHOH* + * -> TS -> CH* + OH*"]
    table = reaction_energies(steps, scratch, energy={"*": -216039}).species
    found = table[table["species"].str.startswith("TS")]
    labels = found.groupby("species")["labels"].agg(lambda rows: {row["label"] for row in rows})
    # TS4/43 has the same atoms, but moves its H between CO and COH.
    assert labels.to_dict() == {
        "TS of CHO* + H* ⇌ CHOH*": {"TS4/25", "TS4/3"},
        "TS of CH* + OH* ⇌ CHOH*": {"TS5/15", "TS5/72"},
    }


@pytest.mark.parametrize(
    ("on_slab", "in_gas", "problem"),
    [
        ({}, {"setups.O": "_s"}, "the PAW set-up of O is _s and the default"),
        ({"setups": "sg15"}, {}, "the PAW set-up of O is the default and sg15"),
        ({"species_dir": "light"}, {"species_dir": "tight"}, "species_dir is TIGHT and LIGHT"),
        ({"setups.Pt": "_pv"}, {}, None),
        ({"setups": "recommended"}, {}, None),
    ],
)
def test_a_gas_needs_the_slabs_basis_for_its_own_elements(documents, on_slab, in_gas, problem):
    def set_up(name, parameters):
        dft = {"is_dft": True, "parameters": {"xc": "PBE"} | parameters}
        return set_up_of(changed(documents[name], method=dft))

    assert difference(set_up("O2", in_gas), set_up("O fcc", on_slab), for_gas=True) == problem


def test_python_gets_remedies_in_its_own_terms(platinum):
    with worded_for(Wording()), pytest.raises(HessflowError) as refusal:
        first_row("CO + O*[site=bridge] + 2* -> C* + 2 O*", platinum)
    assert "--" not in str(refusal.value)
    assert "allow=['imaginary_mode']" in str(refusal.value)
    assert "MLVibrationMaker(relax=True, potential='emt')" in str(refusal.value)
