"""Common tables need no encoding, and raw ones are fitted as well as behind an encoder."""

import numpy as np
import pytest
import sklearn.datasets
import sklearn.ensemble
from numpy.testing import assert_allclose
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.tree import export_text

from quickwood import DecisionTreeRegressor, RandomForestRegressor

ORDINARY = {
    "normal": lambda rng, n: rng.normal(size=n),
    "counts": lambda rng, n: rng.poisson(1000, n),
    "views": lambda rng, n: rng.lognormal(14, 1.5, n).astype(int),
    "prices": lambda rng, n: rng.lognormal(12.5, 0.6, n).round(2),
    "latitudes": lambda rng, n: rng.uniform(-90, 90, n),
    "latitudes in a city": lambda rng, n: rng.normal(40.75, 0.03, n).round(6),
    "longitudes in a city": lambda rng, n: rng.normal(-122.43, 0.03, n),
    "air pressure": lambda rng, n: rng.normal(101_325, 500, n),
    "fractional years": lambda rng, n: rng.uniform(2000, 2024, n),
    "probabilities": lambda rng, n: 1 / (1 + np.exp(rng.normal(0, 8, n))),
    "kernel values": lambda rng, n: np.exp(-(rng.normal(0, 5, n) ** 2)),
    "hour of the day": lambda rng, n: np.sin(2 * np.pi * rng.integers(0, 10**5, n) / 24),
    "meter differences": lambda rng, n: np.diff(np.cumsum(rng.integers(0, 9, n + 1) / 10)),
}


@pytest.mark.parametrize("n_rows", [300, 4000, 1_000_000])
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_columns_keep_their_trees(name, n_rows):
    x = ORDINARY[name](np.random.default_rng(0), n_rows)
    assert not DecisionTreeRegressor().fit(x[:, None], np.zeros(n_rows))._is_encoded()


@pytest.mark.parametrize(
    "name", ["iris", "wine", "breast_cancer", "diabetes", "digits", "california"]
)
def test_well_known_tables_work_with_tools_that_read_trees(name, datasets):
    shap = pytest.importorskip("shap")
    load = getattr(sklearn.datasets, f"load_{name}", None)
    X, y = load(return_X_y=True) if load else datasets(name)
    for table in (np.asarray(X, float), StandardScaler().fit_transform(X)):
        model = RandomForestRegressor(2, max_depth=4, random_state=0).fit(table, y)
        explained = shap.TreeExplainer(model)(table[:20])
        total = explained.values.sum(1) + explained.base_values
        assert_allclose(total, model.predict(table[:20]), atol=1e-9)
        assert "feature_" in export_text(model.estimators_[0])


@pytest.mark.parametrize(("name", "rows"), [("adult", 6000), ("ames", 1000), ("flights", 6000)])
def test_a_raw_frame_is_as_accurate_as_the_better_pipeline(name, rows, datasets):
    frame, target = datasets(name)
    y = (target.cat.codes if target.dtype == "category" else target).to_numpy(float)
    scores = []

    def score(true, predicted):
        are_classes = target.dtype == "category"
        return np.mean(true == predicted.round()) if are_classes else r2_score(true, predicted)

    for seed in range(3):
        sizes = {"train_size": rows, "test_size": min(len(y) - rows, 20_000)}
        X, new_X, known, new_y = train_test_split(frame, y, random_state=seed, **sizes)
        params = {"n_estimators": 30, "max_features": 1 / 3, "random_state": seed}
        models = [RandomForestRegressor(**params)]
        # TargetEncoder's folds come from NumPy's global state.
        np.random.seed(seed)  # noqa: NPY002
        for encoder in (
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
            TargetEncoder(target_type="continuous"),
        ):
            categories = (encoder, make_column_selector(dtype_include="category"))
            encode = make_column_transformer(categories, remainder="passthrough")
            models.append(make_pipeline(encode, sklearn.ensemble.RandomForestRegressor(**params)))
        scores.append([score(new_y, model.fit(X, known).predict(new_X)) for model in models])
    ours, *theirs = np.mean(scores, axis=0)
    assert ours >= max(theirs) - 0.01
