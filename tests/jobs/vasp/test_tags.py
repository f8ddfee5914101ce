import pytest

from hessflow.errors import SettingsError
from hessflow.jobs.vasp.tags import checked_tags, drop_conflicts

BEEF = {"GGA": "Bf", "LUSE_VDW": True, "ZAB_VDW": -1.8867, "ENCUT": 500}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"GGA": "Pe"}, {"GGA": "Pe", "ENCUT": 500}),
        ({"GGA": "BF"}, BEEF | {"GGA": "BF"}),
        ({}, BEEF),
    ],
)
def test_another_functional_drops_the_inherited_van_der_waals_tags(given, expected):
    incar = BEEF | given
    drop_conflicts(incar, given, BEEF)
    assert incar == expected


def test_half_of_a_van_der_waals_functional_must_be_asked_for():
    with pytest.raises(SettingsError, match="add LUSE_VDW=T"):
        drop_conflicts({"GGA": "Bf"}, {"GGA"}, {})
    incar = {"GGA": "Bf", "LUSE_VDW": False}
    drop_conflicts(incar, set(incar), {})
    assert incar == {"GGA": "Bf", "LUSE_VDW": False}


def test_only_a_misspelt_tag_is_refused():
    assert checked_tags({"xc": "PBE", "EB_K": "80"}).keys() == {"XC", "EB_K"}
    with pytest.raises(SettingsError, match="did you mean ENCUT"):
        checked_tags({"ENCUTT": 400})
