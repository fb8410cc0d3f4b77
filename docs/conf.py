import doctest
import os

import ragged

project = "ragged"
release = ragged.__version__
html_title = "ragged"
html_theme = "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.doctest"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3

autodoc_member_order = "groupwise"
autodoc_typehints = "none"

doctest_default_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
doctest_global_setup = "import numpy as np\nimport ragged"

if os.environ.get("RAGGED_DOCS_REQUIRE_CUDA") and not ragged.cuda_available():
    raise RuntimeError("RAGGED_DOCS_REQUIRE_CUDA is set, and CUDA is not available.")
