"""Keeps the manual's examples honest.

Those that need a GPU, or a model that must be downloaded, are skipped where there is none. The
``drawing`` and ``notebook`` directives show what code produces, in the state that the page's
examples have reached, so that no picture is stored.
"""

import contextlib
import doctest
import functools
import io
import os
import re
from pathlib import Path

import matplotlib
import numpy as np
from diagrams import draw_levels
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

import ragged

matplotlib.use("agg")

NEEDS_A_GPU = re.compile(r">>> .*\bto_device\(")


class Shown(SphinxDirective):
    has_content = True

    def namespace(self):
        """The page's names, after its examples above this directive have run."""
        state = self.env.current_document.setdefault(
            "examples", {"line": 0, "names": {"np": np, "ragged": ragged}}
        )
        lines = Path(self.get_source_info()[0]).read_text(encoding="utf-8").splitlines()
        source = "\n".join(lines[state["line"] : self.lineno]).replace("```", "")
        state["line"] = self.lineno
        for example in doctest.DocTestParser().get_examples(source):
            if example.exc_msg is None:
                exec(example.source, state["names"])
        return state["names"]

    def run(self):
        folder = Path(self.env.doctreedir, "examples", self.env.docname)
        folder.mkdir(parents=True, exist_ok=True)
        before = Path.cwd()
        os.chdir(folder)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                return [self.show("\n".join(self.content), self.namespace(), folder)]
        finally:
            os.chdir(before)


class Drawing(Shown):
    """Runs its content and shows the figure. The argument is the text for screen readers."""

    required_arguments = 1
    final_argument_whitespace = True

    def show(self, code, names, folder):
        from matplotlib import pyplot

        exec(code, {**names, "plt": pyplot, "draw_levels": draw_levels})
        path = folder / f"{Path(self.env.docname).name}-{self.lineno}.png"
        pyplot.savefig(path, dpi=130)
        pyplot.close("all")
        uri = "/" + os.path.relpath(path, self.env.srcdir)
        return nodes.paragraph("", "", nodes.image(uri=uri, alt=self.arguments[0]))


class Notebook(Shown):
    """Shows its expression as a notebook would."""

    def show(self, code, names, folder):
        return nodes.raw("", eval(code, names)._repr_html_(), format="html")


@functools.cache
def can_download(model):
    import transformers

    try:
        transformers.AutoTokenizer.from_pretrained(model)
        transformers.AutoModel.from_pretrained(model)
    except OSError:
        print(f"Skipping the examples that need {model}, which cannot be downloaded.")
        return False
    return True


def mark_examples_to_skip(app, doctree):
    whole_page = app.env.docname in app.config.gpu_pages
    model = app.config.downloaded_models.get(app.env.docname)
    for node in doctree.findall(lambda n: isinstance(n, nodes.doctest_block | nodes.literal_block)):
        if whole_page or NEEDS_A_GPU.search(node.astext()):
            node["skipif"] = f"not ragged.cuda_available() or {node.get('skipif', False)}"
        if model:
            node["skipif"] = f"not can_download({model!r}) or {node.get('skipif', False)}"


def start(app):
    if os.environ.get("RAGGED_DOCS_REQUIRE_CUDA") and not ragged.cuda_available():
        raise RuntimeError("RAGGED_DOCS_REQUIRE_CUDA is set, and CUDA is not available.")


def setup(app):
    app.add_config_value("gpu_pages", [], "env")
    app.add_config_value("downloaded_models", {}, "env")
    app.add_directive("drawing", Drawing)
    app.add_directive("notebook", Notebook)
    app.connect("builder-inited", start)
    app.connect("doctree-read", mark_examples_to_skip)
