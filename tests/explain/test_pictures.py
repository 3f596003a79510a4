"""Pictures of features and trees put each number at its label, and fit their figure."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from estimators import small
from frames import messy_table
from quickwood import (
    RandomForestClassifier,
    RandomForestRegressor,
    partial_dependence,
    plot_tree,
    shap_values,
)

plt.switch_backend("agg")

X, Y = messy_table()
FOREST = small(RandomForestRegressor, max_features=2).fit(X, Y)
SHAP = shap_values(FOREST, X, interactions=True)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def ticks(axis):
    return dict(
        zip((t.get_text() for t in axis.get_ticklabels()), axis.get_ticklocs(), strict=True)
    )


def assert_fits(ax):
    """Drawing fails on text that is taken for a formula."""
    figure = ax.figure
    figure.draw_without_rendering()
    texts = [ax.xaxis.label, ax.yaxis.label, ax._left_title, *ax.texts, *figure.legends]
    texts += ax.get_legend().findobj(Text) if ax.get_legend() else []
    for text in filter(Text.get_text, texts):
        corners = text.get_window_extent().padded(-1).corners()
        assert all(figure.bbox.contains(*corner) for corner in corners), text


@pytest.mark.parametrize("name", X)
def test_every_kind_of_column_can_be_drawn(name):
    other = "size" if name == "income" else "income"
    assert_fits(partial_dependence(FOREST, X, name, individual=True).plot())
    assert_fits(partial_dependence(FOREST, X[:1], [name, other], 9).plot())
    assert_fits(SHAP.plot(feature=(other, name)))


def test_a_curve_ends_in_a_place_for_missing_values():
    result = partial_dependence(FOREST, X, "sold")
    ax = result.plot()
    curve, apart = (line.get_xydata() for line in ax.lines)
    assert_array_equal(curve[:, 0], result.grid[:-1].astype("M8[D]").astype(float))
    assert_array_equal([*curve[:, 1], *apart[:, 1]], result.average)
    *dates, (missing, place) = ticks(ax.xaxis).items()
    assert (missing, place) == ("(missing)", apart[0, 0])
    assert len(dates) > 1 and all(np.datetime64(text).astype(float) == at for text, at in dates)
    gap, *bars = (bar.get_height() for bar in ax.patches)
    assert gap / sum(bars) == pytest.approx(X.sold.isna().sum() / X.sold.count())


def test_centered_curves_share_their_mean():
    result = partial_dependence(FOREST, X[:5], "ticket", individual=True)
    for centered in False, True:
        means = [line.get_ydata().mean() for line in result.plot(centered=centered).lines[:5]]
        assert np.allclose(means, result.average.mean()) == centered


def test_of_a_thousand_levels_the_telling_ones_are_named():
    rng = np.random.default_rng(0)
    codes = np.r_[np.arange(1000).repeat(5), np.full(900, 500)]
    table = pd.DataFrame({"shop": [f"shop {code}" for code in codes]})
    y = codes + 5000.0 * (codes == 7) + rng.normal(size=len(codes))
    model = small(RandomForestRegressor).fit(table, y)
    result = partial_dependence(model, table, "shop")
    for ax in result.plot(), shap_values(model, table).plot(feature="shop"):
        lines = ticks(ax.yaxis)
        assert (lines["shop 7"], lines["980 other levels"]) == (0, 20) and "shop 500" in lines
        assert_fits(ax)
    ax = result.plot()
    dots, lines = ax.collections[0].get_offsets(), ticks(ax.yaxis)
    assert_array_equal(dots[:, 0], result.average)
    assert dots[result.grid.tolist().index("shop 500"), 1] == lines["shop 500"]
    assert ticks(ax.child_axes[0].yaxis)["905 rows"] == lines["shop 500"]


def test_a_map_has_each_mean_at_its_two_values():
    result = partial_dependence(FOREST, X, ["city", "zone"])
    ax = result.plot(max_display=5)
    mesh = ax.collections[0]
    edges, tiles = mesh.get_coordinates(), mesh.get_array()
    cities, zones = (
        [str(value) if value is not None else "(missing)" for value in g] for g in result.grid
    )
    for city, x in ticks(ax.xaxis).items():
        for zone, y in ticks(ax.yaxis).items():
            tile = tiles[edges[:, 0, 1].searchsorted(y) - 1, edges[0, :, 0].searchsorted(x) - 1]
            assert tile == result.average[cities.index(city), zones.index(zone)]
    assert "5 commonest" in ax.get_xlabel()


def test_a_strip_holds_the_values_of_its_level():
    ax = SHAP.plot(feature="size")
    dots, lines = ax.collections[0].get_offsets(), ticks(ax.yaxis)
    assert list(lines) == [*"SMLXZ", "(missing)"]
    for level, line in lines.items():
        rows = X["size"].isna() if level == "(missing)" else X["size"] == level
        strip = dots[np.abs(dots[:, 1] - line) < 0.5, 0]
        assert_array_equal(np.sort(strip), np.sort(SHAP.values[rows, 3]))


def test_dots_stand_at_their_value():
    known = X.income.notna()
    for feature, effects in [
        ("income", SHAP.values[:, 0]),
        (("income", "city"), 2 * SHAP.interaction_values[:, 0, 2]),
    ]:
        dots = SHAP.plot(feature=feature).collections[0].get_offsets()
        dots = dots[np.argsort(dots[:, 0])][: known.sum()]
        assert_allclose(
            dots, np.c_[X.income, effects][np.argsort(X.income.to_numpy())][: known.sum()]
        )


def test_the_pair_that_interacts_comes_first():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    model = small(RandomForestRegressor).fit(table, table.a * table.c + table.b)
    ax = shap_values(model, table, interactions=True).plot(pairs=True)
    assert next(iter(ticks(ax.yaxis))) == "a \N{MULTIPLICATION SIGN} c"


def test_a_waterfall_prints_values_as_people_write_them():
    row = X.dropna()[:1]
    shown = dict(text.split(" = ") for text in ticks(shap_values(FOREST, row).plot().yaxis))
    cells = row.iloc[0]
    assert shown["sold"] == f"{cells.sold:%Y-%m-%d}"
    assert pd.Timestamp(shown["seen"]) == cells.seen
    assert [shown[name] for name in ("flag", "ticket", "city")] == list(
        map(str, cells[["flag", "ticket", "city"]])
    )


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"row": 300}, "from 0 to 299, not 300"),
        ({"row": "first"}, "row must be a position"),
        ({"row": 1, "feature": "city"}, "only one of"),
        ({"feature": "town"}, "not the name or position"),
        ({"feature": ("city", "size")}, "interactions=True"),
        ({"pairs": True}, "interactions=True"),
    ],
)
def test_bad_requests_name_the_cause(keywords, words):
    with pytest.raises(ValueError, match=words):
        shap_values(FOREST, X).plot(**keywords)


def test_awkward_text_stays_text_and_fits():
    odd = "_$\\bad$\nand " + "long " * 30
    kinds = np.array([f"{odd}{at}" for at in range(3)])
    table = pd.DataFrame({odd + "a": X.income, odd + "b": kinds[np.digitize(Y, [-1, 1])]})
    labels = kinds[np.digitize(Y + X.income.fillna(0), [-1, 1])]
    model = small(RandomForestClassifier).fit(table, labels)
    shap = shap_values(model, table, interactions=True)
    pictures = [shap.plot(row=0), shap.plot(pairs=True), shap.plot(output=kinds[0])]
    for feature in 0, 1, (0, 1), (1, 0):
        pictures.append(shap.plot(feature=feature, output=kinds[0]))
        output = None if isinstance(feature, int) else kinds[0]
        pictures.append(partial_dependence(model, table, feature).plot(output=output))
    pictures += [plot_tree(model[0], 2), quickwood.oob_importance(model, table, labels).plot()]
    for ax in pictures:
        assert_fits(ax)
    assert pictures[4].get_legend().get_texts()[0].get_text().startswith("_$\\bad$")
    with pytest.raises(ValueError, match="Pass an output"):
        partial_dependence(model, table, (0, 1)).plot()


@pytest.mark.parametrize("own_axes", [False, True])
def test_a_tree_has_a_box_for_each_line_of_its_text(own_axes):
    ax = plot_tree(FOREST[0], 3, plt.subplots()[1] if own_axes else None, max_levels=8)
    assert_fits(ax)
    lines = quickwood.export_text(FOREST[0], 3).splitlines()
    for line, box in zip(lines, ax.texts, strict=True):
        assert (
            box.get_text().split("\N{RIGHTWARDS ARROW}")[1].split() == line.split("->")[1].split()
        )
        assert box.get_position()[0] == line.count("|")
    boxes = [box.get_window_extent() for box in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_results_print_in_a_line():
    results = [SHAP, partial_dependence(FOREST, X, ["city", "sold"], individual=True)]
    assert list(map(repr, results)) == [
        "<ShapValues of the prediction: 300 rows, 12 features, with interactions>",
        f"<PartialDependence of the prediction: {X.city.nunique() + 1} values of 'city', "
        f"{X.sold.nunique() + 1} values of 'sold', 300 individual curves>",
    ]
    assert len(repr(quickwood.oob_importance(FOREST, X, Y))) < 100
