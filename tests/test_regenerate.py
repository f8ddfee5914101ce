"""The script that writes the examples' output into the manual."""

from pathlib import Path

import pytest

from docs import regenerate
from docs.regenerate import ExampleError, excerpt

PAGE = """\
```text
# steps.txt
O* -> TS -> O*
```

<!-- setup
mkdir runs; cp steps.txt runs; cd runs; SITE=fcc
-->

<!-- show: 2 -->
<!-- show: all -->
```console
$ cat steps.txt
{}$ echo $SITE $PWD/a | \\
    tee site.svg
{}```

```python
import os
print(os.environ["SITE"], os.listdir("..").count("runs"))
```
{}
<!-- not run: it needs VASP -->
```python
raise SystemExit
```
"""


@pytest.fixture
def regenerated(tmp_path, monkeypatch):
    monkeypatch.setattr(regenerate, "CACHE", tmp_path / "cache")

    def run(markdown):
        (page := tmp_path / "page.md").write_text(markdown)
        regenerate.regenerate(page)
        return page.read_text()

    return run


def test_outputs_are_added_or_replaced(regenerated):
    right = PAGE.format("...\nO* -> TS -> O*\n", "fcc runs/a\n", "\n```output\nfcc 1\n```\n")
    assert regenerated(PAGE.format("", "", "")) == right
    assert regenerated(PAGE.format("old\n", "old\n", "\n```output\nold\n```\n")) == right


def test_a_figure_is_copied(regenerated):
    regenerated("```console\n$ echo drawn > a.svg\n```\n\n![A](figures/page/a.svg)\n")
    assert Path("figures/page/a.svg").read_text() == "drawn\n"


def test_an_error_stops_the_page_unless_it_is_expected(regenerated):
    page = "```console\n$ echo no; false\n```\n"
    with pytest.raises(ExampleError):
        regenerated(page)
    assert "\nno\n" in regenerated(f"<!-- fails -->\n{page}")


def test_a_path_of_this_machine_is_refused():
    with pytest.raises(ExampleError, match="path of this machine"):
        excerpt(f"wrote {regenerate.ROOT}/a")


def test_only_the_first_and_last_lines_of_progress_are_shown():
    assert excerpt("[1/4] a\n[2/4] b\n[3/4] c\n[4/4] d\ne  \n") == "[1/4] a\n...\n[4/4] d\ne\n"
