"""The imputer: what it computes, how good that is, and the containers that it fills."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal

from frames import FAMILIES, FORMS, GAPS, K, messy_table
from quickwood import ForestImputer
from quickwood.core import Bootstrap, Forest, tree_seeds


def quick(n_estimators=5, **parameters):
    return ForestImputer(n_estimators, **{"max_iter": 2, "random_state": 0} | parameters)


def related(n_rows, shares=(0.3, 0.1, 0.2, 0), seed=0):
    """Four columns that share a factor, whole and then with these shares of gaps."""
    rng = np.random.default_rng(seed)
    whole = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 4)) * [0.2, 0.3, 0.5, 1]
    return whole, np.where(rng.random(whole.shape) < shares, np.nan, whole)


def errors(filled, whole, X):
    """Each column's root mean squared error in its gaps, over its standard deviation."""
    return np.sqrt(((filled - whole) ** 2).sum(axis=0) / np.isnan(X).sum(axis=0)) / whole.std(0)


def miss_forest(X, n_rounds, fit):
    """Return the filled table, the medians, and each forest with its column."""
    gaps, medians = np.isnan(X), np.nanquantile(X, 0.5, axis=0, method="lower")
    table, forests = np.where(gaps, medians, X), []
    for column in np.argsort(gaps.sum(axis=0), kind="stable").tolist() * n_rounds:
        others, is_gap = np.delete(table, column, axis=1), gaps[:, column]
        forest = fit(column, others, table[:, column], is_gap)
        table[is_gap, column] = forest.predict(others[is_gap])
        forests.append((column, forest))
    return table, medians, forests


def test_it_equals_a_plain_loop_over_forests():
    _, X = related(300, (0.3, 0.1, 0.2, 0.15))

    def fit(column, others, y, is_gap):
        bags = Bootstrap(300, [int(np.sum(~is_gap)), 0], strata=is_gap)
        growth = {"max_features": 1, "min_samples_split": 10}
        return Forest.fit(
            others, y, bootstrap=bags, seeds=tree_seeds(seed + column, next(sizes)), **growth
        )

    imputer, sizes = quick(20, max_iter=3).fit(X), iter([4] * 8 + [20] * 4)
    _, seed = imputer._draws
    _, medians, forests = miss_forest(X, 3, fit)
    _, new = related(40, 0.5, seed=1)
    expected = np.where(np.isnan(new), medians, new)
    for column, forest in forests[:4] + forests[-4:] * 2:
        found = forest.predict(np.delete(expected, column, axis=1))
        expected[:, column] = np.where(np.isnan(new[:, column]), found, expected[:, column])
    assert_allclose(imputer.transform(new), expected, rtol=1e-12)


def test_it_is_as_accurate_as_a_loop_over_scikit_learns_forests():
    whole, X = related(800, 0.2)

    def fit(_, others, y, is_gap):
        forest = sklearn.ensemble.RandomForestRegressor(20, max_features=1, random_state=0)
        return forest.fit(others[~is_gap], y[~is_gap])

    theirs = errors(miss_forest(X, 3, fit)[0], whole, X)
    assert errors(quick(20, max_iter=10).fit_transform(X), whole, X).mean() < theirs.mean()


def test_out_of_bag_errors_are_those_of_new_gaps():
    whole, X = related(9000, 0.35)
    levels = np.where(np.isnan(X[:, 0]), np.nan, X[:, 0] > 0)
    X[:, 0], whole[:, 0] = levels, whole[:, 0] > 0
    imputer = quick(40, max_iter=10, categorical_features=[0]).fit(X[:3000])
    whole, X = whole[3000:], X[3000:]
    expected = errors(filled := imputer.transform(X), whole, X)
    expected[0] = np.mean((filled != whole)[np.isnan(X[:, 0]), 0])
    assert_allclose(imputer.oob_errors_, expected, atol=0.04)


def test_rounds_stop_when_they_no_longer_help():
    assert 2 < quick(max_iter=50).fit(related(500)[1]).n_iter_ < 10
    assert quick(max_iter=2).fit(related(500)[1]).n_iter_ == 2
    assert quick(max_iter=50).fit(related(500, (0.3, 0, 0, 0))[1]).n_iter_ == 1


def test_a_column_that_was_complete_is_filled_too():
    whole, _ = related(501)
    new = np.where([True, False, False, False], np.nan, whole)
    assert np.corrcoef(quick().fit(whole).transform(new)[:, 0], whole[:, 0])[0, 1] > 0.9
    skipping = quick(skip_complete=True).fit(whole)
    assert (skipping.transform(new)[:, 0] == np.median(whole[:, 0])).all()
    assert np.isnan(skipping.oob_errors_).all()


@pytest.mark.parametrize("n_donors", [0, 3])
def test_a_row_gets_the_same_values_in_any_batch(n_donors):
    X, _ = messy_table()
    imputer = quick(n_donors=n_donors).fit(X)
    filled = imputer.transform(X)
    pd.testing.assert_frame_equal(filled, imputer.fit_transform(X), check_exact=True)
    for rows in np.arange(300)[::-3], *np.arange(12)[:, None]:
        alone = imputer.transform(X.iloc[rows])
        pd.testing.assert_frame_equal(alone, filled.iloc[rows], check_exact=True)


def test_a_long_table_is_filled_in_parts():
    _, X = related(200, 0.5)
    imputer = quick(2, n_donors=2).fit(X)
    expected = np.tile(imputer.transform(X), (100, 1))
    assert_array_equal(imputer.transform(np.tile(X, (100, 1))), expected)


def test_a_frame_keeps_its_cells_its_index_and_its_types():
    X, _ = messy_table()
    X = X.assign(mail=[f"{n}@example.org" if n % 9 else None for n in range(300)], empty=np.nan)
    X.index = np.arange(300) % 4
    before, imputer = X.copy(), quick()
    filled = imputer.fit_transform(X)
    pd.testing.assert_frame_equal(X, before)
    assert filled.index.equals(X.index) and filled.dtypes.equals(X.dtypes)
    assert ((filled == X) | X.isna()).all(axis=None)
    unfilled = ["mail", "empty"]
    assert filled.columns[filled.isna().any()].tolist() == unfilled
    assert X.columns[np.isnan(imputer.oob_errors_)].tolist() == unfilled
    pd.testing.assert_frame_equal(filled[unfilled], X[unfilled])


NUMPY_OBJECTS = ("nanoseconds", 1)
"""NumPy's times in a column of objects, whose gaps get Python's times."""


def beside(frame, key):
    """The frame with a further column."""
    if isinstance(frame, pd.DataFrame):
        return frame.assign(key=key)
    if isinstance(frame, pl.DataFrame):
        return frame.with_columns(key=pl.Series(key))
    return frame.append_column("key", pa.array(key))


def values_and_type(frame):
    column = frame["x"]
    if isinstance(frame, pd.DataFrame | pl.DataFrame):
        return column.to_list(), column.dtype
    return column.to_pylist(), column.type


@pytest.mark.parametrize("n_donors", [0, 1])
@pytest.mark.parametrize(("family", "form"), [form for form in FORMS if form != NUMPY_OBJECTS])
def test_every_type_gets_the_value_that_the_other_column_gives_away(family, form, n_donors):
    frame = FAMILIES[family][form]
    X = beside(frame, K)
    # With these weights, every tree draws every key.
    weights = 1 / np.bincount(K, np.logical_not(GAPS))[K]
    filled = quick(10, min_samples_split=2, n_donors=n_donors).fit_transform(X, None, weights)
    assert type(filled) is type(X)
    (old, old_type), (new, new_type) = values_and_type(X), values_and_type(filled)
    assert new_type == old_type
    by_key = {key: value for key, value, gap in zip(K, old, GAPS, strict=True) if not gap}
    assert new == [by_key[key] for key in K]
    assert list(map(type, new)) == [type(by_key[key]) for key in K]


@pytest.mark.parametrize(
    "pair",
    [
        ("2024-03-01 10:00:00", "2024-03-09 11:30:05"),
        ("2024-03-01T10:00+02:00", "2024-03-09T11:30+02:00"),
        ("2024-03-01T10:00:00.250Z", "2024-03-09T11:30:05.500Z"),
        ("08:15", "17:45"),
        ("1.5", "2.25"),
        (3, 2.5),
    ],
)
def test_python_values_are_written_as_their_neighbours_are(pair):
    whole = np.array([[pair[row % 2], row % 2] for row in range(60)], object)
    X = whole.copy()
    X[[10, 11], 0] = None
    assert_array_equal(quick().fit_transform(X), whole)


def test_arrays_keep_their_type():
    whole = np.tile([[1, 10], [200, 30]], (30, 1))
    gaps = np.arange(120).reshape(60, 2) % 17 == 0
    imputer = quick(max_iter=4)
    for X in np.ma.masked_array(whole, gaps), np.where(gaps, np.nan, whole).astype(np.float32):
        filled = imputer.fit_transform(X)
        assert filled.dtype == X.dtype and not np.ma.is_masked(filled)
        assert_allclose(filled, whole, atol=15)
        assert_array_equal(np.ma.getmaskarray(np.ma.masked_invalid(X)), gaps)
    words = np.array([["elephant", "a"], ["ox", "b"]] * 30)
    assert imputer.fit(words).transform([["", "a"]]).tolist() == [["elephant", "a"]]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NaT])
def test_a_lone_row_need_not_have_the_types_of_the_table(gap):
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)
    X = pd.DataFrame({"town": ["Mo", "Ås"] * 30, "when": noon, "wait": dt.timedelta(1)})
    imputer = quick().fit(X.assign(key=[0, 1] * 30))
    row = {"town": [gap], "when": [gap], "wait": [gap], "key": [1]}
    expected = {"town": ["Ås"], "when": [noon], "wait": [dt.timedelta(1)], "key": [1]}
    assert imputer.transform(pd.DataFrame(row)).astype(object).to_dict("list") == expected
    if gap is not pd.NaT:
        assert imputer.transform(pl.DataFrame(row)).to_dict(as_series=False) == expected
        assert imputer.transform(pa.table(row)).to_pydict() == expected


@pytest.mark.filterwarnings("ignore:Column .* not seen at fit")
def test_marks_and_new_levels_stay():
    X, _ = messy_table()
    new = X[:40].assign(city="elsewhere", size=["XXL", None] * 20, dose=["?", None] * 20)
    filled = quick().fit(X).transform(new)
    assert not filled.isna().any(axis=None)
    assert (
        filled[["city", "size", "dose"]][::2].to_numpy().tolist()
        == [["elsewhere", "XXL", "?"]] * 20
    )


def test_a_batch_gains_the_categories_that_its_gaps_get():
    X = pd.DataFrame({"town": pd.Categorical(["Mo", "Ås"] * 30), "key": [0, 1] * 30})
    imputer, batch = quick().fit(X), X[:2].assign(town=pd.Categorical(["Mo", None]))
    assert imputer.transform(batch)["town"].tolist() == ["Mo", "Ås"]
    assert imputer.transform(pa.table(batch))["town"].to_pylist() == ["Mo", "Ås"]
    ordered = batch.assign(town=batch["town"].cat.as_ordered())
    for frame in ordered, pa.table(ordered):
        with pytest.raises(ValueError, match=r"Column 'town'.*no place among its ordered"):
            imputer.transform(frame)


def test_donors_keep_the_spread_and_vary_with_the_seed():
    whole, X = related(2000, (0, 0, 0, 0.4))
    gaps = np.isnan(X[:, 3])
    first, second = (
        quick(30, n_donors=5, random_state=s).fit_transform(X)[gaps, 3] for s in (0, 1)
    )
    assert np.isin(first, X[:, 3]).all() and np.mean(first == second) < 0.1
    assert first.std() == pytest.approx(whole[:, 3].std(), rel=0.07)
    assert np.corrcoef(first, whole[gaps, 0])[0, 1] == pytest.approx(0.69, abs=0.07)
    assert quick(30).fit_transform(X)[gaps, 3].std() < 0.8 * whole[:, 3].std()


@pytest.mark.parametrize("width", [1, 2])
def test_equal_rows_draw_separately_at_fit(width):
    answers = np.random.default_rng(0).choice(["yes", "no", None], 3000, p=[0.4, 0.1, 0.5])
    X = pd.DataFrame({"answer": answers, "wave": np.arange(3000) % 2}).iloc[:, :width]
    drawn = quick(20, n_donors=1).fit_transform(X)["answer"][X["answer"].isna()]
    assert np.mean(drawn == "no") == pytest.approx(0.2, abs=0.04)


def test_rows_count_by_their_weight():
    X = np.c_[np.tile([0.0, 10, 1000, np.nan], 200), np.ones(800)]
    filled = quick(20).fit_transform(X, sample_weight=np.tile([1, 4, 0, 1], 200))
    assert_allclose(filled[3::4, 0], 8, atol=0.3)


def test_groups_and_copies_do_not_flatter_the_errors():
    rng, patients = np.random.default_rng(0), np.arange(1000) // 10
    copies = rng.normal(size=(100, 3))[patients]
    visits = copies + rng.normal(0, 0.01, copies.shape)
    assert quick(30).fit(visits).oob_errors_.max() < 0.5
    assert quick(30).fit(visits, groups=patients).oob_errors_.min() > 0.95
    assert quick(30).fit(copies[::3]).oob_errors_.min() > 0.95


def test_rows_that_are_equal_because_columns_agree_are_no_copies():
    rng = np.random.default_rng(0)
    usual, stray = rng.integers(30, size=(2000, 1)), rng.integers(30, size=(2000, 6))
    whole = np.where(rng.random((2000, 6)) < 0.9, usual, stray)
    X = np.where(rng.random((2000, 6)) < 0.05, np.nan, whole)
    imputer = quick(20)
    found = errors(imputer.fit_transform(X), whole, X)
    assert imputer.oob_errors_.mean() == pytest.approx(found.mean(), abs=0.06)


def test_a_column_that_one_group_has_still_has_donors():
    (_, X), sites = related(300), np.arange(300) // 100
    X[sites > 0, 0] = np.nan
    imputer = quick(n_donors=3)
    assert np.isin(imputer.fit_transform(X, groups=sites)[:, 0], X[:, 0]).all()
    assert np.isnan(imputer.oob_errors_).tolist() == [True, False, False, False]


@pytest.mark.parametrize(("max_samples", "draws"), [(None, 200), (0.25, 50), (30, 30), (999, 200)])
def test_max_samples_sets_the_draws(max_samples, draws):
    X = np.c_[np.r_[np.arange(200.0), [np.nan] * 100], np.arange(300)]
    [filler] = [f for f in quick(max_samples=max_samples).fit(X)._fillers if f.column == 0]
    assert filler.trees.nodes(0)["weighted_n_node_samples"][0] == draws


@pytest.mark.parametrize("n_donors", [0, 2])
def test_tiny_tables(n_donors):
    imputer = quick(n_donors=n_donors)
    assert imputer.fit_transform([[1, np.nan], [np.nan, 2]]).tolist() == [[1, 2], [1, 2]]
    assert imputer.fit_transform([[7], [np.nan]]).tolist() == [[7], [7]]
    assert np.isnan(imputer.fit_transform([[np.nan, np.nan]])).all()


def test_sparse_tables_are_refused():
    with pytest.raises(TypeError, match="its zeros are no gaps"):
        quick().fit(scipy.sparse.eye(5, format="csr"))


def test_numerals_keep_their_leading_zeros():
    codes = pd.DataFrame({"x": [0.0, 1.0] * 30, "code": ["94110", "00501"] * 30})
    gapped = codes.assign(code=codes["code"].mask(codes.index > 55))
    assert ForestImputer(10, random_state=0).fit_transform(gapped).equals(codes)


def test_whole_numbers_stay_whole_if_gaps_have_made_them_floats():
    flags = pd.DataFrame(np.random.default_rng(0).integers(2, size=(80, 3)))
    gapped = flags.mask(np.random.default_rng(1).random(flags.shape) < 0.2)
    as_floats, as_integers = map(quick().fit_transform, (gapped, gapped.astype("Int64")))
    assert as_floats.equals(as_integers.astype(float))
