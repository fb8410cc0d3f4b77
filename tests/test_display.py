import re
import sys
from html import unescape

import numpy as np
import pytest
from helpers import EXAMPLE, NESTED
from matplotlib.figure import Figure

import ragged
from ragged.backends.cuda.runtime.work_queue import Runtime


def words(a):
    return [unescape(text) for text in re.findall(r">([^<>]+)<", a._repr_html_())]


def test_html_shows_rows_as_cells(on):
    title, *cells = words(on.array(EXAMPLE))
    assert title == f"RaggedArray (3, None), int64, 5 items, {on.device}"
    assert cells == ["0", "2", "7", "1", "empty", "2", "5", "1", "8"]
    assert len(words(on.array([]))) == 1


def test_html_is_abbreviated(on):
    a = on.rows(np.arange(100_000), [100] * 1000)
    assert len(words(a)) == 1 + 10 * 14 + 1
    assert words(a)[-14:-12] == ["999", "99900"] and "⋮" in words(a)


def test_deep_nesting_stays_small():
    a = ragged.RaggedArray.from_lengths(np.zeros(4**10), [4] * 4**9)
    while len(a) > 1:
        a = ragged.RaggedArray.from_lengths(a, [4] * (len(a) // 4))
    assert len(words(a)) < 6000 and len(repr(a)) < 100_000


def test_html_is_escaped():
    html = ragged.array([[("<script>",)]], [("<img>", "U9")])._repr_html_()
    assert "&lt;script&gt;" in html and "&lt;img&gt;" in html
    assert set(re.findall(r"<(\w+)", html)) == {"div", "span"}


@pytest.mark.cuda
def test_showing_fetches_little(gpu, monkeypatch):
    a, sizes, download = gpu.rows(np.arange(10**5), [10] * 10**4).concat(1), [], Runtime.download
    monkeypatch.setattr(
        Runtime, "download", lambda *args: (sizes.append(args[1].nbytes), download(*args))
    )
    assert "99999" in repr(a) and "99999" in a._repr_html_() and "99999" in repr(a.data)
    assert sum(sizes) < 4000


def test_plot_of_a_few_rows(on):
    ax = on.array(EXAMPLE).plot(Figure().subplots())
    assert ax.get_title() == "3 rows, 5 items; padding to 3 would waste 44%"
    assert [(t.get_text(), t.get_position()) for t in ax.texts][2:4] == [
        ("5", (0.5, 2)),
        ("1", (1.5, 2)),
    ]
    assert on.array(NESTED).plot(Figure().subplots()).get_title().startswith("4 rows, 7 items")


def test_plot_of_many_rows(on):
    ax = on.rows(np.zeros(300), [1] * 100 + [4] * 50).plot(Figure().subplots())
    assert ax.patches[0].get_data().values.tolist() == [0, 100, 0, 0, 50]
    assert ax.get_title().endswith("waste 50%")


@pytest.mark.parametrize(
    "rows", [[], [[]], [["$\\x$"]], [[[[1]]]], [np.ones((99, 2))]], ids=range(5)
)
@pytest.mark.parametrize("kind", ["layout", "lengths"])
def test_odd_arrays_draw(tmp_path, rows, kind):
    ax = ragged.array(rows).plot(Figure().subplots(), kind=kind)
    ax.figure.savefig(tmp_path / "plot.png", dpi=30)
    assert ax.get_title().startswith(f"{len(rows)} rows")


def test_plot_errors(monkeypatch):
    with pytest.raises(ValueError, match="Plot a slice"):
        ragged.array([[]] * 41).plot(kind="layout")
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        ragged.array(EXAMPLE).plot()
