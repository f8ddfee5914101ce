"""The stand-in's OUTCAR and vasprun.xml, laid out like those of VASP 5.4."""

import numpy as np

RULE = " " + "-" * 83
WAVENUMBER = 521.4708  # cm⁻¹ for 1 eV/Å²/amu


def rows(table, pattern):
    return "\n".join(pattern.format(*row) for row in np.atleast_2d(table))


def weighted(job):
    roots = np.sqrt(job.atoms.get_masses()[job.coordinates // 3])
    return (job.hessian + job.hessian.T) / 2 / np.outer(roots, roots)


def lattice(atoms):
    table = np.hstack([atoms.cell, atoms.cell.reciprocal()])
    return f"""  energy-cutoff  :      400.00
  volume of cell : {atoms.get_volume():11.2f}
      direct lattice vectors                 reciprocal lattice vectors
{rows(table, ("   " + "{:13.9f}" * 3) * 2)}
"""


def outcar(job):
    tags, atoms = job.settings, job.atoms
    titles = [f" POTCAR:    PAW_PBE {name} 01Jan2000\n" for name in job.potentials]
    details = [f"   POMASS = {mass:8.3f}; ZVAL   =    1.000\n" for mass in job.potcar_masses]
    hubbard = [f" for each species {tag} = {tags[tag]}\n" for tag in ("LDAUU",) if tag in tags]
    header = f""" vasp.5.4.4.18Apr17-6-g9f103f2a35 (build stand-in) complex
 INCAR:
{"".join(titles)}{"".join(map(str.__add__, titles, details))}
   k-points           NKPTS =      1   k-points in BZ     NKDIM =      1   number of bands    NBANDS=      8
   number of dos      NEDOS =    301   number of ions     NIONS = {len(atoms):6}
   ions per type =            {"".join(f"{count:4}" for _, count in job.species)}
 Startparameter for this run:
   ISPIN  = {tags["ISPIN"]:>6}    spin polarized calculation?
   METAGGA=      F    non-selfconsistent MetaGGA calc.
   ENCUT  = {float(tags["ENCUT"]):6.1f} eV  29.40 Ry    5.42 a.u.
   NELM   = {tags["NELM"]:>6};   NELMIN=  2; NELMDL= -5     # of ELM steps
   EDIFF  = {float(tags["EDIFF"]):.1E}   stopping-criterion for ELM
   NSW    = {tags["NSW"]:>6}    number of steps for IOM
   IBRION = {tags["IBRION"]:>6}    ionic relax: 0-MD 1-quasi-New 2-CG
   NFREE  = {tags["NFREE"]:>6}    steps in history (QN), initial steepest desc. (CG)
   ISYM   = {tags["ISYM"]:>6}    0-nonsym 1-usesym 2-fastsym
   POTIM  = {float(tags["POTIM"]):6.4f}    time-step for ionic-motion
  Mass of Ions in am
   POMASS = {"".join(f"{mass:6.2f}" for mass in job.masses)}
  Ionic Valenz
   NUPDOWN= {float(tags.get("NUPDOWN", -1)):12.4f}    fix difference up-down
   ISMEAR = {tags["ISMEAR"]:>5};   SIGMA  = {float(tags["SIGMA"]):6.2f}  broadening in eV
{"".join(hubbard)}   GGA     =    {tags["GGA"].upper()}    GGA type
   LEXCH   =     8    internal setting for exchange type
{lattice(atoms)}
 k-points in reciprocal lattice and weights: stand-in
   0.00000000  0.00000000  0.00000000       1.000

 position of ions in fractional coordinates (direct lattice)
{rows(atoms.get_scaled_positions(), " " + "{:12.8f}" * 3)}

 position of ions in cartesian coordinates  (Angst):
{rows(atoms.positions, " " + "{:12.8f}" * 3)}
"""  # noqa: E501
    steps = [_outcar_step(job, number, step) for number, step in enumerate(job.steps, start=1)]
    return f"""{header}{"".join(steps)}{_outcar_modes(job)}{_outcar_moments(job)}
 General timing and accounting informations for this job:
                         Elapsed time (sec):       12.500
"""


def _outcar_step(job, number, step):
    iterations = "".join(
        f"{'-' * 41} Iteration {number:4}({count:4})  {'-' * 39}\n"
        f" total energy-change (2. order) :{-change:14.7E}  ({-change:14.7E})\n"
        for count, change in enumerate(job.changes, start=1)
    )
    dispersion = f" IVDW         = {job.incar['IVDW']}\n" if "IVDW" in job.incar else ""
    return f"""{iterations}
------------------------ aborting loop because EDIFF is reached ------------------------------------
{dispersion} VOLUME and BASIS-vectors are now :
{RULE}
{lattice(step.atoms)}
 POSITION                                       TOTAL-FORCE (eV/Angst)
{RULE}
{rows(np.hstack([step.atoms.positions, step.forces]), "{:13.5f}" * 3 + "   " + "{:14.6f}" * 3)}
{RULE}

  FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)
  ---------------------------------------------------
  free  energy   TOTEN  = {step.energy - job.smearing:18.8f} eV

  energy  without entropy= {step.energy:17.8f}  energy(sigma->0) = {step.energy:17.8f}

"""


def _outcar_modes(job):
    if job.hessian is None:
        return ""
    labels = [f"{index // 3 + 1}{'XYZ'[index % 3]}" for index in job.coordinates]
    matrix = rows(job.hessian, "{:12.6f}" * len(labels)).split("\n")
    text = " SECOND DERIVATIVES (NOT SYMMETRIZED)\n ------------------------------------\n"
    text += "     " + "".join(f"{label:>12}" for label in labels) + "\n"
    text += "".join(f"{label:>4} {row}\n" for label, row in zip(labels, matrix, strict=True))
    text += " \n \n Eigenvectors and eigenvalues of the dynamical matrix\n"
    values, vectors = np.linalg.eigh(weighted(job))
    for number, (value, vector) in enumerate(zip(values, vectors.T, strict=True), start=1):
        cm, mode = abs(value) ** 0.5 * WAVENUMBER, np.zeros(job.atoms.positions.shape)
        mode.flat[job.coordinates] = vector
        text += f""" \n{number:4} {"f  " if value < 0 else "f/i"}={cm / 33.35641:12.6f} THz \
{cm / 5.308837:12.6f} 2PiTHz{cm:12.6f} cm-1 {cm / 8.065544:12.6f} meV
             X         Y         Z           dx          dy          dz
{rows(np.hstack([job.atoms.positions, mode]), "    " + "{:10.6f}" * 3 + " " + "{:12.6f}" * 3)}
"""
    return text


def _outcar_moments(job):
    """With LORBIT, the moments end as half the starting ones."""
    if "LORBIT" not in job.incar:
        return ""
    words = (word.rpartition("*") for word in job.incar["MAGMOM"].split())
    moments = [float(value) / 2 for count, _, value in words for _ in range(int(count or 1))]
    table = [(number, 0, 0, moment, moment) for number, moment in enumerate(moments, start=1)]
    return f"""
 magnetization (x)

# of ion       s       p       d       tot
------------------------------------------
{rows(table, "{:5.0f}     " + "{:8.3f}" * 4)}
--------------------------------------------------
tot          0.000   0.000   0.000   0.000
"""


def varray(name, table):
    body = rows(table, "   <v>" + "{:17.8f}" * np.shape(table)[-1] + " </v>")
    return f'  <varray name="{name}" >\n{body}\n  </varray>\n'


def _structure(atoms, name="", extra=""):
    cell = varray("basis", atoms.cell.array) + varray("rec_basis", atoms.cell.reciprocal())
    positions = varray("positions", atoms.get_scaled_positions())
    return f" <structure{name}>\n  <crystal>\n{cell}  </crystal>\n{positions}{extra} </structure>\n"


def _energy(free, extrapolated):
    values = {"e_fr_energy": free, "e_wo_entrp": free, "e_0_energy": extrapolated}
    lines = "".join(f'   <i name="{name}">{value:16.8f} </i>\n' for name, value in values.items())
    return f"  <energy>\n{lines}  </energy>\n"


def _tags(tags):
    def kind(value):
        return "int" if value.lstrip("-").isdigit() else "string" if value[0] > "9" else ""

    typed = {tag: f'type="{kind(value)}" ' * bool(kind(value)) for tag, value in tags.items()}
    typed |= {"GGA": 'type="string" '}
    single = {tag: value for tag, value in tags.items() if not {" ", "*"} & set(value)}
    return "".join(
        f'  <i {typed[tag]}name="{tag}">{value:>8}</i>\n' for tag, value in single.items()
    )


def _calculation(job, step):
    free = step.energy - job.smearing
    remaining = [sum(job.changes[count:]) for count in range(1, len(job.changes) + 1)]
    text = "".join(f"<scstep>\n{_energy(free + r, step.energy + r)}</scstep>\n" for r in remaining)
    text += _structure(step.atoms) + varray("forces", step.forces)
    text += _energy(free, -2 * job.smearing)  # VASP 5's e_0_energy is wrong here
    if job.hessian is not None and step is job.steps[-1]:
        values, vectors = np.linalg.eigh(weighted(job))
        listed = f'  <v name="eigenvalues">{rows(values, "{:17.8f}" * len(values))}</v>\n'
        matrices = varray("hessian", weighted(job)) + listed + varray("eigenvectors", vectors.T)
        text += f"  <dynmat>\n{matrices}  </dynmat>\n"
    return (
        f' <calculation>\n{text}  <time name="totalsc">    1.00    1.25</time>\n </calculation>\n'
    )


def vasprun(job):
    flags = rows(np.where(job.free, "T", "F"), '   <v type="logical" >  {}  {}  {} </v>')
    selective = f'  <varray name="selective"  type="logical" >\n{flags}\n  </varray>\n'
    types = [
        (count, symbol, f"{mass:.8f}", 1, f" PAW_PBE {name} 01Jan2000 ")
        for (symbol, count), mass, name in zip(job.species, job.masses, job.potentials, strict=True)
    ]
    ions = [(symbol, n) for n, (symbol, count) in enumerate(job.species, 1) for _ in range(count)]
    in_force = job.settings | {"ENMAX": job.settings["ENCUT"], "GGA": job.settings["GGA"].upper()}
    return f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<modeling>
 <generator>
  <i name="version" type="string">5.4.4.18Apr17-6-g9f103f2a35  </i>
 </generator>
 <incar>\n{_tags(job.incar)} </incar>
 <kpoints>
  <generation param="Monkhorst-Pack">
   <v type="int" name="divisions">  {job.mesh} </v>
  </generation>
{varray("kpointlist", [[0, 0, 0]])}{varray("weights", [[1]])} </kpoints>
 <parameters>
  <separator name="ionic" >\n{_tags(in_force)}  </separator>
 </parameters>
 <atominfo>
  <array name="atoms" >
   <set>\n{rows(ions, "    <rc>" + "<c>{}</c>" * 2 + "</rc>")}\n   </set>
  </array>
  <array name="atomtypes" >
   <set>\n{rows(types, "    <rc>" + "<c>{}</c>" * 5 + "</rc>")}\n   </set>
  </array>
 </atominfo>
{_structure(job.atoms, ' name="initialpos" ', selective)}\
{"".join(_calculation(job, step) for step in job.steps)}\
{_structure(job.steps[-1].atoms, ' name="finalpos" ', selective)}</modeling>
"""
