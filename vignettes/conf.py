"""Sphinx settings for the manual."""

from xplainfi import __version__

project, release = "xplainfi", __version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build", "results"]
templates_path = ["_templates"]
default_role = "code"

myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_render_markdown_format = "myst"

autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme = "pydata_sphinx_theme"
html_title = "xplainfi"
html_show_copyright = False
html_theme_options = {"navbar_center": [], "secondary_sidebar_items": ["page-toc"]}
