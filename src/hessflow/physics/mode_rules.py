"""The names of the mode rules, apart from their formulas so that ``--help`` needs no NumPy."""

from enum import StrEnum


class ModeRule(StrEnum):
    """What a Gibbs correction does with soft and imaginary modes.

    Attributes
    ----------
    FLOOR
        Modes below 50 cm⁻¹, imaginary ones included, count as 50 cm⁻¹.
    PAPER
        Imaginary modes are dropped and there is no floor, as by Wander et al.
    QUASI_RRHO
        Below 100 cm⁻¹ the entropy is damped towards a free rotor's, after Grimme.
    HINDERED
        The centre of mass hops between sites over a given barrier; other modes follow FLOOR.
    """

    FLOOR = "floor"
    PAPER = "paper"
    QUASI_RRHO = "quasi-rrho"
    HINDERED = "hindered"
