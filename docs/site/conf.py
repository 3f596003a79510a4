"""Sphinx's settings for `make docs`.

The source folder is the repository's root, so that a link means the same here as on GitHub. The
README is the home page, and its tables of pages are the site's contents.
"""

import re
import shutil
from pathlib import Path

import quickwood

project = "quickwood"
release = quickwood.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "target", "docs/site/templates"]
# autosummary would take a relative path from the source folder.
templates_path = [str(Path(__file__).with_name("templates"))]
myst_heading_anchors = 4
# Dashes only: quotes, as in a parameter's options, stay as they are typed.
smartquotes_action = "D"

# The docstrings that are written in Rust set code in single backticks.
default_role = "literal"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
# The types of parameters are words, and no names to link to.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
# Without this, a fitted attribute loses its final underscore.
strip_signature_backslash = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "quickwood"
html_static_path = ["static"]
html_css_files = ["layout.css"]
html_show_copyright = html_copy_source = False


def add_contents(app, name, source):
    """Give the sidebar a section for each table under the README's heading "Documentation"."""
    if name != root_doc:
        return
    section = source[0].partition("\n## Documentation\n")[2].partition("\n## ")[0]
    for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        caption = table.split("|")[1].strip()
        pages = "\n".join(re.findall(r"^\| \[.*?\]\((.*?)\)", table, re.MULTILINE))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def skip_member(app, what, name, member, skip, options):
    """Leave out what scikit-learn documents, and what the Attributes section has said already."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return True if home.startswith("sklearn") or name.endswith("_") else None


def add_index_page(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("build-finished", add_index_page)
