from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hessflow import HessflowError
from hessflow.readers.reactions import read_reactions
from hessflow.readers.reactions.settings import keys_by_species

ARROWS = ["->", "-->", "<->", "<=>", "=>", "=", "→", "⇌", "⟶", "–>"]


def step(text):
    (only,) = read_reactions(text).steps
    return only


@given(
    arrow=st.sampled_from(ARROWS),
    space=st.sampled_from(["", " ", "  ", "\t", "\u00a0"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n \n\n", "  # why\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_spacing_arrows_case_and_line_ends_change_nothing(
    tmp_path_factory, arrow, space, end, case, mark
):
    words = ["CO*", "+", "O*", arrow, case("ts"), arrow, "CO2" + case("(g)"), "+", "2", "*"]
    lines = [
        space + space.join([case("temperature"), "=", "500", case("k")]),
        f"{case('pressure')} CO2{space}={space}0.1{space}{case('bar')}",
        space.join(words) + space,
    ]
    path = tmp_path_factory.mktemp("file") / "steps.txt"
    path.write_bytes((mark + end.join(lines) + end).encode())
    mechanism = read_reactions(path)
    assert [str(each) for each in mechanism.steps] == ["CO* + O* -> TS -> CO2(g) + 2*"]
    assert mechanism.settings == {"temperature": [500], "pressure": {"CO2": [0.1]}}


@pytest.mark.parametrize(
    ("text", "standard"),
    [
        ("*CO + *O → CO₂ + 2 *", "CO* + O* -> CO2(g) + 2*"),
        ("CO(ads) + O_s -> CO2_g + * + *_s", "CO* + O* -> CO2(g) + 2*"),
        ("CO* + O* <-> O-CO* + * -> CO2(gas) + **", "CO* + O* -> TS -> CO2(g) + 2*"),
        ("½O2 + * -> O*", "1/2 O2(g) + * -> O*"),
        ("0.5 O2 + * -> O*", "1/2 O2(g) + * -> O*"),
        ("OCH3* + * -> H2CO* + H*", "CH3O* + * -> CH2O* + H*"),
        ("O*+2(H⁺ + e⁻)->H2O+*", "O* + 2 H+ + 2 e- -> H2O(g) + *"),
        ("*+H++e-->H*", "* + H+ + e- -> H*"),
        ("CO* + O* -> (O + CO)**", "CO* + O* -> (CO+O)**"),
        ("C2H4 + H2O -> C2H5OH", "CH2CH2(g) + H2O(g) -> CH3CH2OH(g)"),
        ("{CC(C)C#N}(g)+*->{N#CC(C)C}* # why", "(CH3)2CHCN(g) + * -> (CH3)2CHCN*"),
        ("a: {[C-]#[O+]} + * = {O=[C]}*[site=top]", "a: CO(g) + * -> CO*[site=top]"),
        ("{*OC}* + * -> {C=O}* + {[H]}*", "CH3O* + * -> CH2O* + H*"),
        ("({[O]} + {[H]})** -> OH* + *", "(O+H)** -> OH* + *"),
        ("CH2O* + CO* -> CH2O-CO* + * -> OCH2CO* + *", "CH2O* + CO* -> TS -> COCH2O* + *"),
        ("PH + * = PH*", "PH(g) + * -> PH*"),
        # CatMAP
        ("'N2_g + 2*_s <-> N-N* + *_s -> 2N*',  # 1", "N2(g) + 2* -> TS -> 2 N*"),
        ("N_t + *_s -> N_s + *_t", "N_t + * -> N* + *_t"),
        ("N* + H_h <-> N-H* + *_h -> NH* + *_h", "N* + H_h -> TS -> NH* + *_h"),
        ("N2_t + *_t <-> N-N_t + *_t -> 2N*_t", "N2_t + *_t -> TS_t -> 2 N_t"),
        ("N* + pe_g -> NH*", "N* + H+ + e- -> NH*"),
        ("NH* + pe_g <-> pe-NH* <-> NH2*", "NH* + H+ + e- -> NH2*"),
        ("N_s + H_g + ele_g -> NH-ele_s ->NH_s", "N* + H+ + e- -> NH*"),
        ("N_s + H2O_g + ele_g -> NH_s + OH_g", "N* + H2O(g) + e- -> NH* + OH-"),
        ("H_g + * -> H*", "H(g) + * -> H*"),
        (
            "N_a + pe_g -> ^0.3eV_a -> NH_a; beta=0.4, prefactor=1e9",
            "N_a + H+ + e- -> ^0.3eV -> NH_a; prefactor=1e+09, beta=0.4",
        ),
        ("N2_g + *_dl -> N2_dl; prefactor=None", "N2(g) + *_dl -> N2_dl"),
        # Catalysis-Hub
        ("NH3(g) - 1.5H2(g) + * -> N*", "NH3(g) + * -> N* + 3/2 H2(g)"),
        ("-0.5H2(g) + H2O(g) + * -> OH*", "H2O(g) + * -> OH* + 1/2 H2(g)"),
        ("H2Ogas + -1.0H2gas + star -> Ostar", "H2O(g) + * -> O* + H2(g)"),
        ("H2O(g)-H2(g)+*@fcc -> O*@fcc", "H2O(g) + *_fcc -> O_fcc + H2(g)"),
        # Electrochemistry
        ("(1) * + OH⁻ − e⁻ → *OH", "* + OH- -> OH* + e-"),
        ("1. OH*+OH-(aq)-->O*+H2O(l)+e-", "OH* + OH- -> O* + H2O(l) + e-"),
        ("*+e-+H2O_l=H*+OH-", "* + e- + H2O(l) -> H* + OH-"),
        ("M–OH + OH– → M–O + H2O(aq) + e– (3)", "OH* + OH- -> O* + H2O(l) + e-"),
        ("H3O+ + e + M -> Hads + H2O(l)", "H+ + H2O(l) + e- + * -> H* + H2O(l)"),
        ("O* + (H+/e-) -> OH*", "O* + H+ + e- -> OH*"),
        ("*+OH-->OH*", "* + OH(g) -> OH*"),
        # Mars–van Krevelen
        ("CO* + O_L -> O-CO* + Vo -> CO2 + * + Ov", "CO* + O_lat -> TS_lat -> CO2(g) + * + V_O"),
        ("O2 + 2□ -> 2 O(lat)", "O2(g) + 2*_lat -> 2 O_lat"),
    ],
)
def test_spellings_of_one_step(text, standard):
    assert step(text) == step(standard)
    assert str(step(standard)) == standard.removeprefix("a: ")


def test_a_catmap_model_gives_its_steps_without_being_run():
    Path("a.mkm").write_text(
        "open('ran', 'w')\nrxn_expressions = [\n  'N* + pe_g -> NH*',\n  # 'N* -> O*',\n"
        '  "NH* + pe_g -> NH2*", "N2_g + 2*_s -> 2N*"]\ntemperature = 1./2\n'
    )
    mechanism = read_reactions(Path("a.mkm"))
    assert [each.electrons for each in mechanism.steps] == [-1, -1, 0]
    assert mechanism.settings == {"scale": "rhe"}
    assert not Path("ran").exists()


def test_species_know_their_sites():
    made = step("O2(g) + 2*_t + H* -> O2**_t + H*")
    assert [(each.site, each.size) for each in made.products] == [("t", 2), ("", 1)]
    text = (
        "site t = bridge Pt–Ni\nabundance t 0.05\npotential = 0.8 V\u00a0vs.\u00a0RHE\nO_t -> O_t"
    )
    assert read_reactions(text).settings == {
        "site": {"t": "bridge Pt–Ni"},
        "abundance": {"t": 0.05},
        "scale": "rhe",
        "potential": [0.8],
    }


def test_an_id_settles_what_a_name_leaves_open():
    made = step("C2H4O*[id=3f2a] -> CH2OCH2*[id=9c1b]")
    assert [each.name for state in made.states for each in state] == ["C2H4O", "C2H4O"]


def test_isomers_differ_and_labels_stay_as_typed():
    made = step("turn 1: COOH*[Site=a -> b+c, run=½:2] -> HCOO*")
    ((left, count),), (right,) = made.reactants.items(), made.products
    assert (made.name, left.name, right.name, count) == ("turn 1", "COOH", "HCOO", Fraction(1))
    assert dict(left.selectors) == {"Site": "a -> b+c", "run": "½:2"}


def test_ranges_include_their_end():
    text = "temperature 300:400:50, 700 K\npotential -0.2:0:0.1\nenergy * -7.5 eV\nO* -> O*"
    assert read_reactions(text).settings == {
        "temperature": [300, 350, 400, 700],
        "potential": [-0.2, -0.1, 0],
        "energy": {"*": -7.5},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CO* + O* -> CO(g) + 2*", "not balanced in O: 2 on the left and 1"),
        ("CO(g) -> CO*", "not balanced in sites"),
        ("H+ + * -> H*", "not balanced in charge"),
        ("co + * -> co*", "cannot read 'co'"),
        ("CO* + -> CO*", "a species is missing"),
        ("* -> *", "no atoms"),
        ("CO*", "write a step like"),
        ("CO + * -> CO* -> CO + *", "between two arrows"),
        ("CO* + O* -> C-O* -> CO2 + 2*", "other atoms"),
        ("1/2 O2 + * -> TS -> O*", "whole numbers"),
        ("N_t + *_s -> N_s + *_s", r"not balanced in sites t: 1 on the left and 0.*\*_t"),
        ("NO3- + * -> NO3* + e-", "cannot use 'NO3-'"),
        ("NH3* + H+ -> NH4+ + *", r"cannot use 'NH4\+'"),
        ("CO2(aq) + * -> CO2*", "Henry"),
        ("CH3-CH3 -> CH3-CH3", "cannot read"),
        ("N* + pe_g -> N-pe-pe* -> NH*", "other atoms"),
        ("O* -> O*; O* -> O*", "line of its own"),
        ("O* -> O*; beta=2", "from 0 to 1"),
        ("O2 + 2 V_O -> 2 O_lat\nN2 + 2 V_N -> 2 N_lat", "vacancies of N and O"),
        ("potential 1 V vs RHE\nscale she", "given as rhe and as she"),
        ("rxn_expressions = [open('x')]", "list of steps in quotes"),
        ("1½ O2 + 3* -> 3 O*", "cannot read"),
        ("O*[top] -> O*", "as a label or an id"),
        ("C2H4O* -> CH3CHO*", "C2H4O is a sum formula, which may be .*CH3CHO"),
        ("C2H4OH* -> CH3CH2O*", "may be CH2CH2OH .* or CH3CHOH"),
        ("{*OC} -> CH3O(g)", "bound to the surface"),
        ("C9999* -> C*", "limit of 1000 atoms"),
        ("(((C9)9)9)9* -> C*", "limit of 1000 atoms"),
        ("(" * 30 + "CH2" + ")9" * 30 + "* -> H*", "million atoms"),
        ("temperature 1:9999:1\n" * 40_000, "2000 settings"),
        ("temperature 1:9999:1\n" * 2, "10000 values in all"),
        ("pressure CO 1:9999:1\n" * 2, "10000 values in all"),
        ("\n".join(f"{'CH2' * 9}C{n}* -> C*" for n in range(2000)), "50000 characters in all"),
        ("O* -> O*" + " " * 2**20, "limit of 1 MB"),
        ("correction C2H4 1\ncorrection CH2CH2 2", "each species one"),
        ("pressure CO = 0,5", "comma"),
        ("pressure CO = 5 psi", "numbers in bar"),
        ("temperature 25 C", "numbers in K"),
        ("temperature 1:1e9:1", "up to 10000"),
        ("correction O2 1\ncorrection OO 2", "each species one"),
        ("# nothing", "no reactions"),
        ("O* -> O*\n" * 2001, "2000 steps"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(HessflowError, match=message):
        read_reactions(text)


NITROGEN = """
N2(g) + * -> N2*
split: N2* + * -> N-N* -> 2 N*
N* + H* -> TS2 -> NH*[site=fcc] + *
NH*[site=fcc] -> NH*[site=hcp]
"""


def assigned(settings, keyword="correction", steps=NITROGEN):
    mechanism = read_reactions([settings, steps])
    values = mechanism.settings[keyword]
    keys = keys_by_species(keyword, values, mechanism.steps)
    return {each.between or str(each): values[key] for each, key in keys.items()}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("correction N2* = -0.2", {"N2*": -0.2}),
        ("correction *N₂ −0.2\ncorrection N2 (g): 1", {"N2*": -0.2, "N2(g)": 1}),
        ("correction N2(ads) = 1\ncorrection N2 = 2", {"N2*": 1, "N2(g)": 2}),
        (
            "correction HN*[site=hcp] = 2\ncorrection NH* = 1",
            {"NH*[site=fcc]": 1, "NH*[site=hcp]": 2},
        ),
        ("correction N-N* = 1", {"2 N* ⇌ N2*": 1}),
        ("correction TS(split) = 1", {"2 N* ⇌ N2*": 1}),
        ("correction ts2 = 1", {"H* + N* ⇌ NH*[site=fcc]": 1}),
        ("correction TS(3) = 1", {"H* + N* ⇌ NH*[site=fcc]": 1}),
    ],
)
def test_a_correction_keeps_its_phase(settings, expected):
    assert assigned(settings) == expected


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("correction NH = 1", r"names no gas.*for NH\*\[site=fcc\], write it so"),
        ("correction NH2* = 1", "names no adsorbate"),
        ("correction NH*[site=top] = 1", "names no adsorbate"),
        ("correction TS = 1", r"several transition states.*TS\(split\), TS\(3\)"),
        ("correction TS1 = 1", "no transition states"),
        ("correction * = 1", "needs a species"),
        ("correction H+ = 1", "set by the potential"),
        ("pressure N2* = 1", "is for gases"),
        ("sticking N2* = 1", "is for gases"),
        ("energy N2* = 1", "is for gases"),
        ("energy TS2 = 1", "is for gases"),
    ],
)
def test_a_setting_that_fits_nothing_is_refused(setting, message):
    with pytest.raises(HessflowError, match=message):
        assigned(setting, setting.split()[0])


def test_a_correction_reaches_every_kind_of_site_but_the_lattice():
    steps = "O* + *_t -> O_t + *\nO* + V_O -> O_lat + *"
    assert assigned("correction O* = 1", steps=steps) == {"O*": 1, "O_t": 1}
    found = assigned("correction O_t = 2\ncorrection O* = 1\ncorrection O_L = 3", steps=steps)
    assert found == {"O*": 1, "O_t": 2, "O_lat": 3}


def test_a_gas_is_one_key_in_any_spelling():
    text = "pressure C2H4 = 1\npressure {C=C}(g) = 2\npressure 3"
    steps = "CH2CH2 + H2 -> C2H6"
    assert read_reactions([text, steps]).settings["pressure"] == {"C2H4": [1, 2], "other": [3]}
    assert assigned(text, "pressure", steps) == {"CH2CH2(g)": [1, 2], "H2(g)": [3], "C2H6(g)": [3]}


def test_a_corrected_adsorbate_is_not_forgotten_beside_another():
    steps = "OH* + H* -> (OH+H)**"
    with pytest.raises(HessflowError, match="which holds it, has none"):
        assigned("correction OH* = 1", steps=steps)
    both = assigned("correction OH* = 1\ncorrection (H + HO)* = 2", steps=steps)
    assert both == {"OH*": 1, "(OH+H)**": 2}


def test_an_error_names_the_file_and_the_line():
    Path("steps.txt").write_text("O2 + 2* -> 2 O*\n\nO* -> N*\n")
    with pytest.raises(HessflowError, match=r"steps.txt, line 3, 'O\* -> N\*'"):
        read_reactions(Path("steps.txt"))


@pytest.mark.parametrize(
    "text",
    [
        *("CO=0.1, O2=1", "CO=0.1,O2=1", "CO = 0.1; O2 = 1;", "CO 0.1 O2 1", "CO: 0.1, O2: 1"),
        *("CO=0.1 bar, O2=1 bar", "CO=100mbar O2 (g) = 100 kPa", "CO 1e4 Pa, O2 0.1 MPa"),
        *("p(CO) = 0.1, p(O2(g)) = 1", "pCO=0.1 P_O2=1"),
    ],
)
def test_several_pressures_are_read_as_people_type_them(text):
    settings = read_reactions([f"pressure {text}", "CO(g) + * -> CO*"]).settings
    assert settings == {"pressure": {"CO": [0.1], "O2": [1]}}


@pytest.mark.parametrize("text", ["0.1 CO, 1 O2", "CO, O2 = 1", "CO=1 mPa", "CO=0,1, O2=1", "atm"])
def test_doubtful_pressures_are_refused(text):
    with pytest.raises(HessflowError):
        read_reactions([f"pressure {text}", "CO(g) + * -> CO*"])
