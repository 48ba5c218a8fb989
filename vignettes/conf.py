"""Sphinx settings for the manual."""

import os

from xplainfi import __version__

# For the kernels that run the pages.
os.environ |= {
    "XPLAIN_PROGRESS": "false",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
}

project, release = "xplainfi", __version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build", "results"]
templates_path = ["_templates"]
default_role = "literal"

myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_render_markdown_format = "myst"

autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_title = "xplainfi"
html_show_copyright = False
html_static_path, html_css_files = ["_static"], ["tables.css"]
