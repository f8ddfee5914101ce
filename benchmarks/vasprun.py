"""Time the reader of vasprun.xml beside lxml, and try both on VASP's invalid XML.

    python -m benchmarks.vasprun DATA/vasp

Besides the real files in DATA, two large ones are made from the last: with 160 MB of projections
(LORBIT), and with 100 MB of steps. To its advantage, lxml only streams the forces and the Hessian,
and recovers from errors; hessflow reads the whole run and checks it.
"""

import gzip
import io
import re
import sys
import time
from pathlib import Path

import numpy as np
from lxml import etree

from hessflow.readers.vasp import vasprun

PROJECTIONS = "<set>\n" + ("   <r>" + "  0.0010" * 9 + " </r>\n") * 50 + "</set>\n"


def ours(content):
    return len(vasprun.parse(content.decode("latin-1")).steps)


def with_lxml(content):
    forces, tags = [], ("calculation", "projected", "eigenvalues", "dos")
    options = {"recover": True, "huge_tree": True, "remove_blank_text": True}
    for _, element in etree.iterparse(io.BytesIO(content), tag=tags, **options):
        if element.getparent().tag == "modeling":
            for path in "varray[@name='forces']", "dynmat/varray[@name='hessian']":
                if rows := element.xpath(f"{path}/v/text()"):
                    numbers = np.array(" ".join(rows).split(), dtype=float)
                    if "forces" in path:
                        forces.append(numbers)
        element.clear()
    return len(forces)


def report(name, text):
    content, cells = text.encode("latin-1"), []
    for read in ours, with_lxml:
        times = []
        while sum(times) < 0.2:
            started = time.process_time()
            steps = read(content)
            times.append(time.process_time() - started)
        cells.append(f"{1000 * min(times):9.1f} {steps:6}")
    print(f"{name:20} {len(content) / 1e6:7.1f}", *cells, flush=True)


def main():
    print(f"{'file':20} {'MB':>7}  ours/ms  steps   lxml/ms  steps")
    for path in sorted(Path(sys.argv[1]).glob("*/vasprun.xml.gz"), key=lambda p: p.stat().st_size):
        text = gzip.decompress(path.read_bytes()).decode("latin-1")
        report(path.parent.name, text)
    report("SYSTEM = Pt <111>", re.sub(r'(name="SYSTEM">)[^<]*', r"\1Pt <111>", text))
    head, end, tail = text.rpartition("</calculation>")
    report("projections", f"{head}<projected>{PROJECTIONS * 38_000}</projected>{end}{tail}")
    step = re.search(r"(?s)<calculation>.*?</calculation>", text)[0]
    report("many steps", text.replace(step, step * (100_000_000 // len(step)), 1))


if __name__ == "__main__":
    main()
