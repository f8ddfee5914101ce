"""The charge of a VASP run, which states only its number of valence electrons."""

from functools import lru_cache

from ase.formula import Formula

# ZVAL of each element's PAW potentials: plain, _pv, _sv, _d and so on.
ZVAL = """
H:1 He:2 Li:1,3 Be:2,4 B:3 C:4 N:5 O:6 F:7 Ne:8 Na:1,7,9 Mg:2,8,10 Al:3,11 Si:4,10,12 P:5 S:6 Cl:7
Ar:8 K:7,9 Ca:2,8,10 Sc:3,11 Ti:4,10,12 V:5,11,13 Cr:6,12,14 Mn:7,13,15 Fe:8,14,16 Co:9,15,17
Ni:10,16,18 Cu:11,17,19 Zn:12,18,20 Ga:3,13,19,21 Ge:4,14,22 As:5,15,23 Se:6,24 Br:7,25 Kr:8
Rb:7,9 Sr:10 Y:11 Zr:4,12 Nb:11,13 Mo:6,12,14 Tc:7,13,15 Ru:8,14,16 Rh:9,15,17 Pd:10,16,18
Ag:11,17,19 Cd:12,18,20 In:3,13,21 Sn:4,14,22 Sb:5,15,23 Te:6,24 I:7,25 Xe:8,26 Cs:9 Ba:10 La:9,11
Ce:11,12 Pr:11,13 Nd:11,14 Pm:11,15 Sm:11,16 Eu:8,9,17 Gd:9,18 Tb:9,19 Dy:9,20 Ho:9,21 Er:8,9,22
Tm:9,23 Yb:8,9,24 Lu:9,25 Hf:4,10,12 Ta:5,11,13 W:6,12,14 Re:7,13,15 Os:8,14,16 Ir:9,17
Pt:10,16,18 Au:11,17,19 Hg:12,20 Tl:3,13,15,21 Pb:4,14,16,22 Bi:5,15,17,21,23 Po:6,16,18,24
At:7,17,25 Rn:8,18,26 Fr:9 Ra:10 Ac:9,11 Th:10,12 Pa:11,13 U:14 Np:15 Pu:16 Am:17 Cm:18 Cf:20
"""
VALENCES = {
    element: [*map(int, valences.split(","))]
    for element, valences in (entry.split(":") for entry in ZVAL.split())
}


@lru_cache(maxsize=4096)
def charge_of(formula: str, electrons: float) -> tuple[float, dict[str, int]]:
    """The charge, and each element's valence, with the potentials that come nearest to neutral.

    A slab's other potentials would change its electrons by far more than any charge does.
    """
    totals: dict[int, dict[str, int]] = {0: {}}
    for element, count in Formula(formula).count().items():
        totals = {
            total + count * valence: chosen | {element: valence}
            for total, chosen in totals.items()
            for valence in VALENCES.get(element, [0])
        }
    neutral = min(totals, key=lambda total: abs(total - electrons))
    return round(neutral - electrons, 4), totals[neutral]
