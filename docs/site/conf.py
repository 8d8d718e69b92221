"""Sphinx's settings for the manual. `build.py` gathers the pages that it reads."""

from pygments.lexers import TextLexer

from decisionsim import __version__

project, release = "decisionsim", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_copybutton"]
myst_heading_anchors = 4
smartquotes = False  # it would turn --flag into a dash
autodoc_member_order = "bysource"
autodoc_typehints = "signature"
autodoc_preserve_defaults = True
maximum_signature_line_length = 90
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"decisionsim {release}"
html_static_path, html_css_files = ["static"], ["manual.css"]
html_copy_source = html_show_copyright = False
html_show_search_summary = False  # a browser fetches no excerpts from a file: address


def show_examples_as_code(app, what, name, obj, options, lines):
    """In our docstrings, an indented paragraph is an example or an equation."""
    for at in reversed(range(2, len(lines))):
        if lines[at].startswith(" ") and not lines[at - 1] and lines[at - 2][:1].strip():
            lines[at:at] = ["::", ""]


def setup(app):
    app.connect("autodoc-process-docstring", show_examples_as_code)
    for language in ("csv", "map"):
        app.add_lexer(language, TextLexer)
