"""The README and the pages under docs/, and the one reader of their examples.

docs/regenerate.py runs the examples, and says how they are written.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^<!-- (?P<hidden>setup|setup python|cleanup)\n(?P<script>(?s:.*?))^-->$"
    r"|(?P<marks>(?:^ *<!-- .* -->\n+)*)"
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<text>(?s:.*?))^ *```$",
    re.MULTILINE,
)
MARK = re.compile(r"<!-- ([a-z ]+?)(?:: (.*))? -->")
MARKS = {"show", "fails", "file", "not run"}
API_ROW = re.compile(r"^\| `(\w+)(?:\(.*?\))?` \|.*", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)


@dataclass
class Block:
    language: str  # or "setup", "setup python" or "cleanup", for a script in a comment
    text: str
    marks: list[tuple[str, str]]
    indent: str
    span: tuple[int, int]  # in the page, without the marks

    def marked(self, name):
        return [value for mark, value in self.marks if mark == name]

    @property
    def file(self):
        """The name of the input file that this block shows, if it is one."""
        named = re.findall(r"\A# ([\w/-]+\.\w+)\n", self.text)
        return next(iter(self.marked("file") + named), None)

    @property
    def commands(self):
        if self.language == "console":
            return COMMAND.findall(self.text)
        return [self.text] if self.language in {"sh", "setup", "cleanup"} else []


def parse(markdown):
    found = []
    for match in BLOCK.finditer(markdown):
        if match["hidden"]:
            found.append(Block(match["hidden"], match["script"], [], "", match.span()))
        else:
            marks, span = MARK.findall(match["marks"]), (match.start("indent"), match.end())
            text = dedent(f"{match['text']}{match['indent']}.")[:-1]
            found.append(Block(match["language"], text, marks, match["indent"], span))
    return found


def read(page):
    return parse((ROOT / page).read_text())


def blocks(page, language):
    return [block.text for block in read(page) if block.language == language]


def api_tables(markdown):
    """The tables of docs/api.md that list public names."""
    return re.findall(r"^\| Name \| Summary \|\n(?:\|.*\n)+", markdown, re.MULTILINE)


def prose(path):
    return BLOCK.sub("", path.read_text())
