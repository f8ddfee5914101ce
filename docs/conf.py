"""Sphinx's settings. The site is the README, the changelog and the pages, as they are."""

import re
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import hessflow
from tests.manual import API_ROW, api_tables

project = html_title = "hessflow"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 4
smartquotes = False  # or --flag would get a dash

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False
html_show_search_summary = False  # a browser cannot fetch them from files
copybutton_exclude = ".gp, .go"  # prompts and output

default_role = "py:obj"
add_module_names = autodoc_inherit_docstrings = toc_object_entries = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]  # a line may name several

# Methods that jobs and commands call, but users need not.
INTERNAL = "settings, search, set_up, code_for, model_config, needs_checking, site_flags, on_slab"
MEMBERS = {"ResultStore": "get, find, save, remove, ids, count, summaries, job_store, close"}


def entry(path):
    name = path.rpartition(".")[2]
    public = getattr(hessflow, name, None)
    if public and not isinstance(public, type):
        return f".. autofunction:: {name}\n"
    if name.endswith("Error"):
        return f".. autoexception:: {name}\n"
    if not public:
        return f".. currentmodule:: {path.rpartition('.')[0]}\n.. autoclass:: {name}()\n"
    # Only a Maker is ever made by its user.
    call = "" if name.endswith("Maker") else "()"
    members = f":members: {MEMBERS.get(name, '')}\n   :exclude-members: {INTERNAL}"
    return f".. autoclass:: {name}{call}\n   {members}\n"


def entries(names):
    return "\n```{eval-rst}\n.. currentmodule:: hessflow\n" + "\n".join(map(entry, names)) + "```\n"


def with_reference(markdown):
    """Link the names in each table to their docstrings, which follow it."""
    for table in api_tables(markdown):
        linked = re.sub(r"^\| `(\w+).*?`", r"| {py:obj}`~hessflow.\1`", table, flags=re.MULTILINE)
        markdown = markdown.replace(table, linked + entries(API_ROW.findall(table)))
    return re.sub(r"<!-- document: (.*) -->", lambda match: entries(match[1].split()), markdown)


def with_sidebar(readme):
    """Each row of the README's table of pages is a group in the sidebar."""
    for group, links in re.findall(r"^\| (.*?) \| (.*)", readme.partition("## Manual")[2], re.M):
        if pages := "\n".join(re.findall(r"\(([\w/-]+)\.md\)", links)):
            readme += f"\n```{{toctree}}\n:hidden:\n:caption: {group}\n\n{pages}\n```\n"
    return readme


def expand(_app, name, source):
    # The examples' hidden setups would otherwise be found by the search.
    source[0] = re.sub(r"^<!-- (?!document:).*?-->$", "", source[0], flags=re.M | re.S)
    source[0] = {"README": with_sidebar, "docs/api": with_reference}.get(name, str)(source[0])


def link_across_modules(_app, _what, _name, _object, _options, lines):
    lines[:] = [re.sub(r"(?<!`)`(?=[A-Z]\w+`(?!`))", "`.", line) for line in lines]


def add_index(app, error):
    if not error:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", expand)
    app.connect("autodoc-process-docstring", link_across_modules)
    app.connect("build-finished", add_index)
