import doctest
import logging
import sys
from pathlib import Path

import ragged

sys.path.insert(0, str(Path(__file__).parent / "_ext"))
# Or the theme's highlighter sets up logging, and prints Dask's chatter.
logging.basicConfig(handlers=[logging.lastResort])

project = "ragged"
release = ragged.__version__
html_title = "ragged"
html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.doctest", "examples"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3

autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

gpu_pages = ["tutorials/gpu"]
downloaded_models = {"tutorials/no-padding": "sentence-transformers/all-MiniLM-L6-v2"}
doctest_default_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# Each page's examples write their files in a folder of their own.
doctest_global_setup = """
import os, tempfile
import numpy as np
import ragged
from examples import can_download
_home, _scratch = os.getcwd(), tempfile.TemporaryDirectory()
os.chdir(_scratch.name)
"""
doctest_global_cleanup = """
os.chdir(_home)
_scratch.cleanup()
"""
