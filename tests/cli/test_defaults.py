"""Commands and Makers take each default from `hessflow.defaults`, so they agree."""

from dataclasses import MISSING, fields

import pytest
from typer.main import get_command

import hessflow
from hessflow.cli import app


@pytest.mark.parametrize(
    ("command", "maker"),
    [
        ("vib", "MLVibrationMaker"),
        ("dft", "CalculatorVibrationMaker"),
        ("dft", "DFTVibrationMaker"),
        ("cpes", "CPESMaker"),
        ("refine", "SellaRefineMaker"),
        ("finetune", "FineTuneMaker"),
    ],
)
def test_a_command_has_the_defaults_of_its_maker(command, maker):
    own = {option.name: option.default for option in get_command(app).commands[command].params}
    shared = {
        field.name: field.default
        for field in fields(getattr(hessflow, maker))
        if field.default not in (MISSING, None) and own.get(field.name) is not None
    }
    assert shared
    assert {name: own[name] for name in shared} == shared
