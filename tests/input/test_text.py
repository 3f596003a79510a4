"""Text means the same however a person, a file or a reader of files has spelled it."""

import datetime as dt
import io
import unicodedata
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from estimators import small
from quickwood import DecisionTreeRegressor, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("error")


def frame(values, dtype=object):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def numbering(levels, dtype=object, copies=25, **parameters):
    """A tree that predicts the position of each level."""
    X = frame(list(levels) * copies, dtype)
    return DecisionTreeRegressor(**parameters).fit(X, list(range(len(levels))) * copies)


def predicted(model, values, dtype=object):
    """The predictions, which must be the same row by row and in a long batch."""
    whole = model.predict(frame(list(values) * 40, dtype))[: len(values)].tolist()
    assert [model.predict(frame([value], dtype))[0] for value in values] == whole
    return whole


@pytest.mark.parametrize(
    ("levels", "given"),
    [
        (["oak", "elm", "ash"], [" oak", "Elm", "ash\t"]),
        (["oak ", "ELM", "ash"], ["oak", "\ufeffelm", "ash\xa0"]),
        (["Köln", "Straße", "ﬁg"], [unicodedata.normalize("NFD", "KÖLN"), "STRASSE", "fig"]),
        (["True", "False", "unknown"], ["true", False, "UNKNOWN"]),
        (["7", "8", "Z"], [7, 8.0, "z"]),
        (["007", "1.50", "Z"], [7, "1.5", "Z"]),
        (["(0, 18]", "(18, 65]"], [pd.Interval(0.0, 18.0), "(18.0, 65.0]"]),
        (["2024-01-01", "2024-01-02 10:30", "never"], [dt.date(2024, 1, 1), "2024-01-02T10:30:00"]),
        (["none", "some"], ["None", "SOME"]),
    ],
)
def test_a_value_is_the_only_level_that_reads_the_same(levels, given):
    assert predicted(numbering(levels), given) == list(range(len(given)))


@pytest.mark.parametrize(
    "X",
    [
        pa.table({"x": pa.array([Decimal("0.10"), Decimal("0.35"), Decimal("2.00")])}),
        pl.DataFrame({"x": [Decimal("0.10"), Decimal("0.35"), Decimal("2.00")]}),
        frame([0.1, 0.35, 2], "float32"),
        frame([0.1, 0.35, 2], float),
        frame(["0.10", " .35", "2"]),
    ],
)
@pytest.mark.parametrize("fitted_as", [float, "float32"])
def test_levels_that_are_numbers_match_in_any_type(X, fitted_as):
    model = numbering([0.1, 0.35, 2], fitted_as, categorical_features=["x"])
    assert model.predict(X).tolist() == [0, 1, 2]


def test_levels_that_differ_only_in_spelling_stay_apart():
    model = numbering(["a", "A", "b"])
    assert predicted(model, ["a", "A", "B"]) == [0, 1, 2]
    with pytest.warns(UserWarning, match="' a'"):
        model.predict(frame([" a"]))


def test_a_number_and_its_numeral_in_one_column_are_one_level():
    model = DecisionTreeRegressor().fit(frame([1, "1", 2, "2", "Z"] * 20), [0, 0, 5, 5, 9] * 20)
    assert model.categories_[0].tolist() == ["1", "2", "Z"]
    assert predicted(model, [1, "1", 2.0, "2"]) == [0, 0, 5, 5]


@pytest.mark.parametrize("others", [[], [str(n) for n in range(100, 130)]])
def test_numerals_of_one_number_stay_apart(others):
    codes = ["3.1", "3.10", "042", "42", *others]
    model = numbering(codes)
    assert predicted(model, codes) == list(range(len(codes)))
    with pytest.raises(ValueError, match=r"'x'.*42 could be any of the levels \['042', '42'\]"):
        model.predict(frame([42], int))


@pytest.mark.parametrize(
    ("levels", "parsed"),
    [(["0", "1", "2", "3+"], [0, 1, 2]), (["True", "False", "?"], [True, False])],
)
def test_a_batch_or_a_fold_may_lack_the_one_value_that_is_text(levels, parsed):
    assert predicted(numbering(levels), parsed, None) == list(range(len(parsed)))
    fold = numbering(levels[:-1])
    with pytest.warns(UserWarning, match="'x'.* not seen at fit"):
        assert fold.predict(frame(levels))[:-1].tolist() == list(range(len(parsed)))


@pytest.mark.parametrize("share", [0.001, 0.1])
@pytest.mark.parametrize("spell", [repr, "{:.3e}".format, "{:.1f}".format])
@pytest.mark.parametrize("cls", [RandomForestRegressor, quickwood.ExtraTreesRegressor])
def test_a_mark_among_numerals_costs_no_accuracy(cls, spell, share):
    rng = np.random.default_rng(0)
    x = 10 * rng.lognormal(size=1500)
    y, is_mark = np.log(x) + rng.normal(0, 0.2, 1500), np.arange(1500) % round(1 / share) == 0
    text = np.where(is_mark, rng.choice(["?", "-", "n.d."], 1500), list(map(spell, x.tolist())))
    scores = [
        small(cls, n_estimators=30, handle_unknown="ignore")
        .fit(X[:1000], y[:1000])
        .score(X[1000:], y[1000:])
        for X in (frame(text), frame(pd.to_numeric(text, errors="coerce"), float))
    ]
    assert scores[0] > scores[1] - 0.01 > 0.7


def test_marks_are_told_from_each_other_and_from_gaps():
    numerals = [str(n / 7) for n in range(700)]
    X = frame(numerals + ["<0.1", ">100", None] * 10)
    model = DecisionTreeRegressor().fit(X, [*range(700), *[-50, 900, 2000] * 10])
    assert predicted(model, ["<0.1", ">100", "NA", "1.01", 50]) == [-50, 900, 2000, 7, 350]
    assert model.n_features_in_ == len(model.feature_importances_) == 1


def test_codes_that_are_mostly_numerals_are_still_scored():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 600, 4000)
    X = frame([f"{'V' * (code % 9 == 0)}{code}" for code in level.tolist()])
    X["noise"], y = rng.normal(size=4000), rng.normal(size=600)[level] + rng.normal(0, 0.5, 4000)
    scores = [
        small(RandomForestRegressor, n_estimators=30)
        .fit(T[:3000], y[:3000])
        .score(T[3000:], y[3000:])
        for T in (X, X.astype({"x": "category"}))
    ]
    assert scores[0] > scores[1] - 0.02 > 0.55


DAYS = pd.Series(pd.date_range("2024-01-01", periods=60, freq="25h"))
UTC = DAYS.dt.tz_localize("UTC")


@pytest.mark.parametrize(
    ("times", "text"),
    [
        (DAYS.dt.floor("D"), DAYS.dt.strftime("%Y-%m-%d")),
        (DAYS, DAYS.astype(str)),
        (DAYS, DAYS.dt.strftime("%Y-%m-%dT%H:%M:%S.%f000")),
        (
            DAYS.astype("M8[ns]") + pd.Timedelta(7, "ns"),
            DAYS.dt.strftime("%Y-%m-%d %H:%M:%S.000000007"),
        ),
        (UTC, UTC.dt.strftime("%Y-%m-%dT%H:%MZ")),
        (UTC, UTC.dt.tz_convert("America/St_Johns").astype(str)),
        (DAYS.dt.time, DAYS.dt.strftime("%H:%M")),
    ],
)
def test_iso_text_is_the_time_that_it_spells(times, text):
    y = np.sin(np.arange(60) / 5)
    tables = [pd.DataFrame({"x": column}) for column in (times, text)]
    answers = [
        small(RandomForestRegressor).fit(fitted[::2], y[::2]).predict(given)
        for fitted in tables
        for given in tables
    ]
    assert len(set(answers[0])) > 10
    assert_array_equal(answers, [answers[0]] * 4)


def test_a_mark_among_dates_leaves_their_order():
    X = frame([*DAYS.astype(str), "unknown", "0000-00-00", "unknown"])
    model = DecisionTreeRegressor().fit(X, [*range(60), -1, -2, -1])
    assert predicted(model, ["2030-01-01", DAYS[7], "unknown"]) == [59, 7, -1]


@pytest.mark.parametrize(
    "spell",
    [
        *(
            lambda k, form=form: DAYS[k].strftime(form)
            for form in (
                "%d-%b-%Y",
                "%m/%d/%y",
                "%d.%m.%Y %H:%M",
                "%B %d, %Y",
                "%a %d %b %y",
                "%Y/%m/%d",
                "%Y-%m-%dT%H",
                "%Y%m%d_%H%M%S",
                "%d/%b/%Y:%H:%M:%S +0000",
                "%Y:%m:%d %H:%M:%S",
                "%d%b%Y:%H:%M:%S",
                "%B %d, %Y at %I:%M %p",
                "%Y-%d-%m",
            )
        ),
        lambda k: f"{997 * k:,}",
        lambda k: f"{950 + k:,}",
        lambda k: f"{2000 + k // 4}Q{1 + k % 4}",
        lambda k: f"{k},5",
        lambda k: f"${k}.99",
        lambda k: f"{k}%",
        lambda k: f"Rs. {k},95,280",
        lambda k: f"{900 + k} sq. ft.",
        lambda k: f"{k}{'KMG'[k % 3]}B",
        lambda k: f"{k // 6}h {k % 6}m",
        lambda k: f"{1400 + k} kg",
        lambda k: f"{k} {['g', 'kg', 'lb'][k % 3]}",
        lambda k: f"{k / 10}K",
        lambda k: str(pd.Timedelta(hours=k)),
    ],
)
def test_dates_and_numbers_in_a_local_format_are_refused_unless_declared(spell):
    values = [*map(spell, range(60)), "?"] * 2
    with pytest.raises(ValueError, match=r"'x' of X: .* text such as .*Parse them.* categorical"):
        DecisionTreeRegressor().fit(frame(values), range(122))
    assert numbering(values[:61], "category").is_categorical_.all()
    assert numbering(values[:61], categorical_features=["x"]).is_categorical_.all()


@pytest.mark.parametrize(
    "spell",
    [
        lambda k: f"{k // 6}{'ABCDEF'[k % 6]}",
        lambda k: f"store {k}",
        lambda k: f"{5 * k}-{5 * k + 4}",
        lambda k: f"10.0.{k}.{k % 7}",
        lambda k: f"1.{k // 5}.{k % 5}",
        lambda k: f"N{k}AA",
        lambda k: f"1.0.{10 + k}",
        lambda k: f"+44 207 946 {100 + k}",
        lambda k: f"Market {10 + k}",
        lambda k: f"{10 + k % 9}:{10333 + k}:A:G",
        lambda k: f"20-45-{10 + k}",
        lambda k: f"{1000 + k}-10-50",
        lambda k: f"192.168.{k}.100",
        lambda k: f"{4 + k}th street",
        lambda k: f"{1000 + k} {chr(65 + k % 26)}B",
        lambda k: f"{2000 + k % 20}-{1 + k % 20:02}",
        lambda k: f"{k % 3} months",
        lambda k: f"{k} {['Elm', 'Oak', 'Ash'][k % 3]} Street",
    ],
)
def test_codes_with_digits_are_categories(spell):
    levels = sorted(set(map(spell, range(60))))
    assert numbering(levels).categories_[0].tolist() == levels


@pytest.mark.parametrize("marks", [[], ["?"]])
@pytest.mark.parametrize("given", ["1,234", "2,5", "$3", "01/02/2024"])
def test_a_formatted_number_never_passes_for_a_mark(marks, given):
    model = numbering([*map(str, range(20)), *marks], copies=1)
    with pytest.raises(ValueError, match="'x' of X: it held numbers at fit"):
        model.predict(frame([given]))


@pytest.mark.parametrize("values", [[str(n / 7) for n in range(300)], list(DAYS.astype(str))])
def test_a_mark_at_fit_does_not_let_anything_pass_later(values):
    model = numbering([*values, "?"], copies=1)
    model.predict(frame(["?"]))
    with pytest.warns(UserWarning, match="'1.5 kg'.* count as missing"):
        model.predict(frame(["1.5 kg"]))
    for changed in ["2024-01-01T00:00Z"], [f"{n} kg" for n in range(30)] + values[:1]:
        with pytest.raises(ValueError, match=r"'x' of X: it held .* at fit"):
            model.predict(frame(changed))
    with pytest.raises(ValueError, match="'junk'"):
        model.set_params(handle_unknown="error").predict(frame(["junk"]))


@pytest.mark.parametrize("mark", ["5more", "3 or more", "12A", "12E345"])
def test_a_mark_may_begin_like_a_number(mark):
    assert predicted(numbering([*map(str, range(20)), mark]), [mark, 3]) == [20, 3]
    with pytest.warns(UserWarning, match=mark):
        numbering(["0", "1", "2"]).predict(frame([mark]))


@pytest.mark.parametrize("marks", [[], ["?"]])
def test_a_rounded_zero_is_one_number_with_either_sign(marks):
    numerals = [f"{n / 30:.1f}" for n in range(-30, 30)]
    model = DecisionTreeRegressor().fit(
        frame(numerals + marks), [*map(float, numerals), *[9] * len(marks)]
    )
    assert "-0.0" in numerals and predicted(model, [0.0, "-0.0"]) == [0, 0]


def test_a_warm_start_learns_new_marks_and_keeps_identifiers_out():
    first = frame(map(str, range(100))).assign(mail=[f"{n}@a.org" for n in range(100)])
    later = frame(["?", "<1", "5", "6"] * 10).assign(mail=[f"{n}@b.org" for n in range(40)])
    model = RandomForestRegressor(1, warm_start=True, random_state=0).fit(first, np.zeros(100))
    model.set_params(n_estimators=50).fit(later, [100, -100, 0, 0] * 10)
    assert_allclose(model.predict(later[:3]), [100, -100, 0], atol=15)
    assert [levels.tolist() for levels in model.categories_] == [["<1", "?", "5", "6"], []]


def test_times_with_and_without_a_zone_do_not_mix():
    with pytest.raises(ValueError, match=r"'x'.* with and without a time zone"):
        numbering([*DAYS.astype(str), *UTC.astype(str)])
    with pytest.raises(ValueError, match=r"'x'.* held times at fit"):
        numbering(DAYS.astype(str)).predict(frame(["2024-01-01T00:00Z"]))


def test_a_level_that_pandas_reads_as_missing():
    model = numbering(["EU", "NA", "AS"])
    with pytest.warns(UserWarning, match="'x'.* taken for the level 'NA'"):
        assert predicted(model, [None, "EU"]) == [1, 0]
    assert predicted(numbering(["EU", "NA", None]), ["EU", "NA", None, "null"]) == [0, 1, 2, 2]


def test_a_level_that_pandas_has_merged_with_real_gaps_is_refused():
    model = DecisionTreeRegressor().fit(frame(["brick", "None", None] * 30), [0, 1, 2] * 30)
    with pytest.raises(ValueError, match=r"'x' of X: it lacks the level 'None'.*keep_default_na"):
        model.predict(frame(["brick", None, None] * 30))
    for meant in ["brick", "brick", None], [None], ["None", None, None]:
        model.predict(frame(meant * 30))


@pytest.mark.parametrize("scale", [0, 2])
def test_large_whole_decimals_stay_apart(scale):
    values = [Decimal(2**60 + k) for k in range(40)]
    for X in (
        pa.table({"x": pa.array(values, pa.decimal128(38, scale))}),
        pl.DataFrame({"x": pl.Series(values, dtype=pl.Decimal(38, scale))}),
    ):
        assert_array_equal(DecisionTreeRegressor().fit(X, range(40)).predict(X), range(40))


def test_the_hour_that_a_clock_change_repeats_is_two_hours():
    first = dt.datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    times = [first, first.replace(fold=1)]
    assert predicted(numbering(times), times) == [0, 1]
    assert predicted(numbering(times, categorical_features=["x"]), times) == [0, 1]


@pytest.mark.parametrize("n_rows", [1, 500])
def test_an_unseen_level_draws_what_handle_unknown_says(n_rows):
    model, X = numbering(["oak", "elm", "ash"]), frame(["oak"] * (n_rows - 1) + ["fir"])
    with pytest.warns(UserWarning, match="Column 'x' of X .* not seen at fit: 'fir'"):
        expected = model.predict(X)
    assert_array_equal(model.set_params(handle_unknown="ignore").predict(X), expected)
    with pytest.raises(ValueError, match=r"Column 'x' of X: .* not seen at fit.*'fir'"):
        model.set_params(handle_unknown="error").predict(X)
    # Neither a gap nor a level that a column declares and lacks is unknown.
    model.predict(frame(["oak", None] * n_rows, pd.CategoricalDtype(["oak", "fir"])))


def test_new_levels_are_no_surprise_where_some_were_rare():
    model = DecisionTreeRegressor().fit(frame(["oak"] * 100 + ["elm"]), range(101))
    model.predict(frame(["fir"] * 10 + ["oak"] * 10))
    with pytest.warns(UserWarning, match="'fir'"):
        model.predict(frame(["fir"] * 200))
    numbering([f"batch {n}" for n in range(150)], copies=15).predict(frame(["new"] * 200))
    with pytest.raises(ValueError, match="'fir'"):
        model.set_params(handle_unknown="error").predict(frame(["fir"]))


@pytest.mark.parametrize("levels", [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1], list("fbdace")])
@pytest.mark.parametrize("library", [pd.DataFrame, pa.table])
def test_a_new_ordered_level_is_placed_by_its_order(levels, library):
    seen = [levels[at] for at in (1, 2, 4)]
    model = numbering(seen, pd.CategoricalDtype(seen, ordered=True))
    X = frame(levels, pd.CategoricalDtype(levels, ordered=True))
    assert model.predict(library(X)).tolist() == [0, 0, 1, 1, 2, 2]
    assert [model.predict(library(X[at : at + 1]))[0] for at in range(6)] == [0, 0, 1, 1, 2, 2]


def test_a_new_ordered_number_is_placed_by_its_value_with_a_warning():
    model = numbering([1, 2, 3, 5], pd.CategoricalDtype([1, 2, 3, 5], ordered=True))
    with pytest.warns(UserWarning, match="'x'.*: 4, 6.*placed by their value"):
        assert model.predict(frame([1, 4, 6], int)).tolist() == [0, 2, 3]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_identifiers_stay_out_of_the_model(dtype, tmp_path):
    rng = np.random.default_rng(0)
    names = [f"person{n}@example.org" for n in range(390)] + ["shared"] * 100 + [None] * 10
    X = frame(names, dtype).assign(z=rng.normal(size=500))
    y = X["z"] + 5 * X["x"].isna()
    model = small(RandomForestRegressor, handle_unknown="error").fit(X, y)
    quickwood.save(model, tmp_path / "model")
    assert model.categories_[0].tolist() == ["shared"]
    for stored in (tmp_path / "model").read_bytes(), quickwood.to_onnx(model).SerializeToString():
        assert b"shared" in stored and b"example" not in stored
    # Whether there is an address still counts.
    assert_allclose(model.predict(frame(["new@example.org", None]).assign(z=0.0)), [0, 5], atol=0.5)


LABELS = [
    [2021, 2022, 2023],
    [0, 1, 2],
    [("a", 1), ("a", 2), ("b", 1)],
    list(pd.date_range("2024-01-01", periods=3, freq="h")),
    [0.5, 1.0, 1.5],
]


@pytest.mark.parametrize("labels", LABELS)
def test_columns_with_any_labels_must_come_in_order(labels, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=pd.Index(labels))
    quickwood.save(small(RandomForestRegressor).fit(X, X.iloc[:, 0]), tmp_path / "model")
    model = quickwood.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"(?s)same order.*X\[X_train.columns\]"):
        model.predict(X.iloc[:, ::-1])
    if X.columns.nlevels == 1:
        from_file = pd.read_csv(io.StringIO(X.to_csv(index=False)))
        assert_array_equal(model.predict(from_file), model.predict(X))
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(from_file.iloc[:, ::-1])
    assert not hasattr(model, "feature_names_in_")
    for unlabelled in X.to_numpy(), pd.DataFrame(X.to_numpy()):
        assert_array_equal(model.predict(unlabelled), model.predict(X))


def test_labels_show_in_results_and_equal_their_text():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=[2021, 2022])
    model = small(RandomForestRegressor).fit(X, X[2021])
    assert quickwood.shap_values(model, X).feature_names == ["2021", "2022"]
    assert quickwood.oob_importance(model, X, X[2021]).feature_names == ["2021", "2022"]
    assert_array_equal(model.predict(X.rename(columns=str)), model.predict(X))
    for other in ["2022", "2021"], [2022, 2023]:
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(X.set_axis(other, axis=1))


@pytest.mark.parametrize("cls", [DecisionTreeRegressor, RandomForestRegressor])
@pytest.mark.parametrize("by_name", [{"b": -1}, pd.Series({"b": -1, "a": 0})])
def test_monotonic_constraints_by_name(cls, by_name):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    y = X["a"] + np.sin(3 * X["b"])
    model, expected = (small(cls, monotonic_cst=c).fit(X, y) for c in (by_name, [0, -1]))
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.to_sklearn().monotonic_cst == [0, -1]
    with pytest.raises(ValueError, match=r"monotonic_cst names columns that X lacks: \['c'\]"):
        cls(monotonic_cst={"c": 1}).fit(X, y)
    with pytest.raises(ValueError, match="monotonic_cst holds names, but"):
        model.fit(X.to_numpy(), y)
