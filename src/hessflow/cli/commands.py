"""Every command, under the task that it serves, with the examples that end its help."""

from collections.abc import Callable

from hessflow.cli import (
    accuracy,
    adsorb,
    calculate,
    campaign,
    confirm,
    demo,
    dft,
    kinetics,
    query,
    reactions,
    stores,
    study,
    surfaces,
)


class Command:
    """A function, and examples of what may follow the command's name."""

    def __init__(self, function: Callable[..., None], *examples: str) -> None:
        self.function, self.examples = function, examples


TASKS: dict[str, dict[str, Command]] = {
    "Study a mechanism": {
        "demo": Command(demo.demo, "--store demo.db"),
        "study": Command(
            study.study,
            "steps.txt --slab 'Pt(111)' --slab 'Pd(111)' -p sevennet:7net-0",
            "'O2(g) + 2* -> 2 O*' --slab POSCAR -p sevennet:7net-0 -T 500",
        ),
        "reactions": Command(
            reactions.reactions,
            "steps.txt -T 500 --pressure CO=0.1 --diagram diagram.svg",
        ),
        "kinetics": Command(
            kinetics.kinetics,
            "steps.txt -T 400:800:50 --plot turnover.svg",
            "steps.txt -T 500 --export mechanism.yaml",
        ),
        "confirm": Command(
            confirm.confirm,
            "steps.txt --lattice 3.99 --budget 0",
            "steps.txt --lattice 3.99 --budget 300 --submit",
        ),
    },
    "Calculate single structures": {
        "adsorb": Command(adsorb.adsorb, "CO OH --slab 'Pt(111)' -p sevennet:7net-0"),
        "vib": Command(calculate.vib, "POSCAR more.traj -p sevennet:7net-0 --relax -T 500"),
        "refine": Command(
            calculate.refine,
            "guess.traj -p sevennet:7net-0",
            "initial.traj --to final.traj -p sevennet:7net-0",
        ),
        "cpes": Command(calculate.cpes, "POSCAR -p sevennet:7net-0 -T 500"),
        "dft": Command(
            dft.dft,
            "POSCAR --guide sevennet:7net-0 --relax --submit",
            "*/CONTCAR --inherit --write-only",
        ),
        "lookup": Command(calculate.lookup, "OH CO -T 500"),
    },
    "Read results": {
        "dashboard": Command(campaign.dashboard, "--store hessflow.db"),
        "list": Command(query.list_results, "--adsorbate CO --surface Pt --sort energy"),
        "show": Command(query.show, "3f61cc -T 500"),
        "gibbs": Command(query.gibbs, "--surface Pt -T 500 --isotope D"),
        "surfaces": Command(surfaces.surfaces, "", "'Pt(111) 2x2x4' -T 500"),
        "plot": Command(query.plot, "3f61cc saddle.png"),
        "geometry": Command(stores.geometry, "3f61cc POSCAR", "3f61cc mode.traj --mode 1"),
        "export": Command(query.export, "results.csv -T 500"),
    },
    "Check and improve a potential": {
        "predict": Command(accuracy.predict, "-p sevennet:7net-0"),
        "compare": Command(accuracy.compare, "--figure accuracy.png"),
        "calibrate": Command(accuracy.calibrate, "--method sevennet:7net-0"),
        "finetune": Command(accuracy.finetune, "-p sevennet:7net-0 --output tuned.pth"),
        "searches": Command(accuracy.searches, "--surface Pt"),
    },
    "Fill and tidy a store": {
        "import": Command(stores.import_runs, "dft-runs --label project=ammonia"),
        "copy": Command(stores.copy, "hessflow.db paper.db --label project=ammonia"),
        "remove": Command(stores.remove, "3f61cc", "--label project=trial --yes"),
    },
    "Run on a cluster": {
        "setup": Command(campaign.setup, "", "--folder project"),
        "worker": Command(campaign.worker, "--processes 8", "--category dft --wait"),
        "status": Command(campaign.status, "", "12", "--all"),
        "rerun": Command(campaign.rerun, "", "12 15"),
        "dismiss": Command(campaign.dismiss, "12 15", ""),
    },
}
COMMANDS = {name: command for group in TASKS.values() for name, command in group.items()}
