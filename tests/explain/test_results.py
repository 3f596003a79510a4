"""The frames and pictures of explanations show the right numbers under the right names."""

import io
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import shap
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from estimators import small, table
from quickwood import RandomForestClassifier, RandomForestRegressor, oob_importance, shap_values
from quickwood._optional import axes

plt.switch_backend("agg")

NAMES = [r"cost in $\bad$", "_50% <b>&", "a^b_c", "größe"]
ARRAY, Y = table()
X = pd.DataFrame(ARRAY, index=np.arange(len(Y)) + 1000, columns=NAMES)
LABELS = np.array(["$x^$", "mid", "top"])[np.digitize(Y, [0, 2])]
REGRESSOR = small(RandomForestRegressor).fit(X, Y)
CLASSIFIER = small(RandomForestClassifier).fit(X, LABELS)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labels(ax):
    """The lines' labels from the top down. Drawing fails on text that is taken for a formula."""
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert ax.yaxis_inverted()
    return [label.get_text() for label in ax.get_yticklabels()]


def test_importances_as_frame_and_bars():
    result = oob_importance(REGRESSOR, X, Y)
    frame = result.to_frame()
    assert list(frame.index[:2]) == NAMES[:2]
    assert_array_equal(frame.loc[NAMES, "importances_std"], result.importances_std)
    ax = Figure().subplots()
    assert result.plot(ax, max_display=3) is ax
    assert labels(ax) == list(frame.index[:3])
    assert_allclose([bar.get_width() for bar in ax.patches], frame["importances_mean"][:3])
    whiskers = np.ptp(np.array(ax.collections[0].get_segments())[..., 0], axis=1)
    assert_allclose(whiskers, 4 * frame["importances_std"][:3] / np.sqrt(len(REGRESSOR) - 1))


def test_shap_values_as_frames():
    result = shap_values(REGRESSOR, X)
    assert result.to_frame().equals(pd.DataFrame(result.values, X.index, NAMES))
    result = shap_values(CLASSIFIER, X)
    assert_array_equal(result.to_frame()["mid"][NAMES], result.values[..., 1])
    result = shap_values(small(RandomForestClassifier).fit(X, np.c_[Y > 0, Y > 2]), X)
    assert result.output_names == [(0, False), (0, True), (1, False), (1, True)]
    assert_array_equal(result.to_frame().iloc[:, 8:12], result.values[..., 2])


def test_the_summary_has_a_dot_for_each_value():
    result = shap_values(REGRESSOR, X)
    ax = result.plot()
    for name, dots in zip(labels(ax), ax.collections, strict=True):
        assert_array_equal(np.sort(dots.get_offsets()[:, 0]), np.sort(result.to_frame()[name]))
    # The first feature raises the prediction, so its dots get redder to the right.
    dots = ax.collections[0]
    redness = dots.get_facecolors()[:, 0] - dots.get_facecolors()[:, 2]
    assert np.corrcoef(dots.get_offsets()[:, 0], redness)[0, 1] > 0.9


@pytest.mark.parametrize("max_display", [1, 3, 4])
def test_the_waterfall_leads_from_the_base_value_to_the_prediction(max_display):
    result = shap_values(CLASSIFIER, X[5:6])
    ax, shares = result.plot(max_display=max_display), CLASSIFIER.predict_proba(X[5:6])[0]
    assert ax.get_xlabel() == f"Probability of class {CLASSIFIER.predict(X[5:6])[0]}"
    assert len(labels(ax)) == max_display
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    assert_allclose(starts + widths, [shares.max(), *starts[:-1]])
    assert starts[-1] == pytest.approx(result.base_values[0, shares.argmax()])


def test_which_class_is_drawn():
    result = shap_values(CLASSIFIER, X)
    assert "summed over classes" in result.plot().get_xlabel()
    ax = result.plot(output="$x^$")
    assert labels(ax)[0] == NAMES[0] and "class $x^$" in ax.get_xlabel()
    binary = small(RandomForestClassifier, voting="hard").fit(X, Y > 1)
    assert "vote share of class True" in shap_values(binary, X).plot().get_xlabel()
    with pytest.raises(ValueError, match="output must be one of"):
        result.plot(output="low")


def test_a_result_keeps_the_rows_as_they_were():
    rows = scipy.sparse.csr_array([[7.0, 0, np.nan, 0]])
    result = shap_values(small(RandomForestRegressor).fit(ARRAY, Y), rows)
    rows.data[:] = 1
    assert sorted(labels(result.plot())) == ["x0 = 7", "x1 = 0", "x2 = missing", "x3 = 0"]


@pytest.mark.filterwarnings("ignore:::shap")
def test_text_is_shown_as_it_was_given():
    frame = pd.DataFrame({"size": ARRAY[:, 0], "kind": LABELS})
    result = shap_values(small(RandomForestRegressor).fit(frame, Y), frame)
    assert "kind = $x^$" in labels(result.plot(row=int(Y.argmin())))
    assert sorted(labels(result.plot())) == ["kind", "size"]
    plt.figure()
    ticks = shap.plots.waterfall(result.to_shap()[int(Y.argmax())], show=False).figure.axes[0]
    assert "top = kind" in [tick.get_text() for tick in ticks.get_yticklabels()]


JOBS = np.array(["cook", "pilot", "smith", None])[np.arange(len(Y)) % 4]
MIXED = pd.DataFrame(
    {
        "job": JOBS,
        "zone": pd.Categorical(np.where(ARRAY[:, 1] > 0, 70, 5)),
        "size": pd.Categorical.from_codes(np.digitize(Y, [0, 2]), ["s", "m", "l"], ordered=True),
        "day": pd.Timestamp("1970-01-11") + pd.to_timedelta(np.arange(len(Y)), "D"),
        "wait": pd.to_timedelta([None, *range(1, len(Y))], "min"),
        "x": ARRAY[:, 0],
    }
)
ON_MIXED = small(RandomForestRegressor, handle_unknown="ignore").fit(
    MIXED, Y + 5 * (JOBS == "pilot")
)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_shap_gets_codes_to_draw_and_levels_to_show(container):
    explanation = shap_values(ON_MIXED, container(MIXED[:4])).to_shap()
    assert_array_equal(explanation.data[:, 0], [0, 1, 2, np.nan])
    assert explanation.display_data[:, 0].tolist() == ["cook", "pilot", "smith", "missing"]
    assert explanation.display_data[:, 1].tolist() == MIXED.zone[:4].astype(str).tolist()
    assert_array_equal(explanation.data[:, 2], MIXED["size"].cat.codes[:4])
    assert_array_equal(explanation.data[:, 3], [10, 11, 12, 13])
    assert str(explanation.display_data[0, 3]).startswith("1970-01-11")
    assert_array_equal(explanation.data[:, 4], [np.nan, 60, 120, 180])
    assert_array_equal(explanation.data[:, 5], ARRAY[:4, 0])


@pytest.mark.filterwarnings("ignore:::shap")
def test_a_scatter_has_a_strip_for_each_level_even_an_unseen_one():
    rows = MIXED.replace({"job": {"smith": "baker"}})
    ax = plt.figure().subplots()
    shap.plots.scatter(shap_values(ON_MIXED, rows).to_shap()[:, "job"], ax=ax, show=False)
    ax.figure.savefig(io.BytesIO(), dpi=20)
    dots = np.ma.compress_rows(np.ma.masked_invalid(ax.collections[0].get_offsets()))
    at = {tick.get_text(): tick.get_position()[0] for tick in ax.get_xticklabels()}
    for job in "cook", "pilot", "baker":
        strip = dots[np.abs(dots[:, 0] - at[job]) < 0.5, 1]
        assert len(strip) == (rows.job == job).sum()
        assert (strip.mean() > 2) == (job == "pilot")


def test_numerals_are_shown_as_numbers():
    explanation = shap_values(ON_MIXED, MIXED[:2].assign(x=["1.5", "2"])).to_shap()
    assert explanation.data[:, 5].tolist() == explanation.display_data[:, 5].tolist() == [1.5, 2]


def test_the_summary_colours_only_what_has_an_order():
    ax = shap_values(ON_MIXED, MIXED).plot()
    colours = [len(np.unique(dots.get_facecolors(), axis=0)) for dots in ax.collections]
    counts = dict(zip(labels(ax), colours, strict=True))
    assert (counts["job"], counts["zone"], counts["size"]) == (1, 1, 3)
    assert counts["day"] > 50


@pytest.mark.filterwarnings("ignore:::shap")
def test_shap_draws_its_own_plots():
    plain = X.set_axis(list("abcd"), axis=1)
    result = shap_values(small(RandomForestClassifier).fit(plain, LABELS), plain)
    explanation = result.to_shap()[:, :, "top"]
    assert_array_equal(explanation.values, result.values[..., 2])
    assert_array_equal(explanation.data, X)
    for draw, part in [(shap.plots.beeswarm, explanation), (shap.plots.waterfall, explanation[0])]:
        plt.figure()
        ticks = draw(part, show=False).figure.axes[0].get_yticklabels()
        assert {tick.get_text().strip()[-1] for tick in ticks} == set("abcd")


def test_the_example_draws_the_pictures_of_the_manual(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.setattr(sys, "argv", ["explain.py", str(tmp_path)])
    runpy.run_path(str(root / "examples" / "explain.py"))
    page = (root / "docs" / "explaining.md").read_text(encoding="utf-8")
    assert [f"(images/{path.name})" in page for path in tmp_path.iterdir()] == [True] * 7


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        axes(None)
