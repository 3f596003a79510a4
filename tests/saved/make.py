"""Makes the saved models in this folder, which every later release must open.

`python tests/saved/make.py` writes those of `models()` that are missing. It never replaces one: a
file that no longer loads is a fault of the reader. For a new kind of state, add a new model.
"""

import datetime as dt
import json
import pickle
import uuid
import warnings
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.ensemble
from sklearn.metrics import max_error

import quickwood as qw

FOLDER = Path(__file__).parent

# Whole numbers from arithmetic alone, so that the tables are the same everywhere and for ever.
ROWS = np.arange(40)
A, B, C = (ROWS * 7 % 23, ROWS * ROWS % 13, ROWS * 5 % 11)
X = np.c_[A / 4, np.where(ROWS % 9 == 0, np.nan, B), C - 5]
Y = A + B / 2 + ROWS % 3
CLASSES = Y.astype(int) // 4 % 6
FRAME = pd.DataFrame(
    {
        "town": np.array(["Ås", "Bø", None, "Mo"], object)[A % 4],
        "size": pd.Categorical.from_codes(B % 3, ["S", "M", "L"], ordered=True),
        "when": (1_700_000_000 + A).astype("M8[s]"),
        "zoned": pd.to_datetime(1_700_000_000 * 10**9 + C, utc=True),
        "span": B.astype("m8[s]"),
        "id": 2**60 + A,
        "clumps": A % 3 * 2**61 + B,
    }
)

YEARS = pd.DataFrame(X, columns=[2021, 2022, 2023])
WITH_COPIES = np.r_[X, X[1:4]], np.r_[Y, Y[1:4]]
LONG = np.arange(200)
TEXT = pd.DataFrame(
    {
        "tree": np.array(["oak", "elm", "ash", "7"])[LONG % 4],
        "size": pd.Categorical(LONG % 3 * 2, ordered=True),
        "lab": np.where(LONG % 8 == 1, "?", (LONG * 7 % 23).astype(str)),
        "day": [f"2024-01-{1 + n % 13:02}" for n in LONG],
        "mail": [f"{n}@example.org" for n in LONG],
    }
)
TEXT_Y = LONG % 4 * 3 + LONG % 3 * 2 + LONG * 7 % 23 / 4 + LONG % 13 / 2
# Unseen levels, other spellings and gaps.
STRANGE = TEXT[:6].assign(
    tree=["fir", " oak", "Elm", 7, None, "NA"],
    size=pd.Categorical(range(6), ordered=True),
    lab=["3.5", "03", "-", "?", None, "30"],
    day=["2025-01-01", dt.date(2024, 1, 2), *TEXT["day"][2:6]],
)


def values():
    """One of every form that a file can hold."""
    moment = dt.datetime(2020, 1, 2, 3, 4, 5, 6, dt.UTC)
    return [
        *(None, True, 2**70, 0.1, -np.inf, "é", b"\xff", (1, [2]), {1: 2}),
        *(moment, moment.date(), moment.time(), dt.timedelta(1, 2, 3)),
        *(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=1), np.float32(0.1), np.array(["a"])),
        *(pd.Timestamp(1), pd.Timedelta(1), pd.Period("2020-01"), pd.Interval(0, 1)),
    ]


def with_gaps(table):
    """The table without every fifth value. Integers become nullable, and so stay exact."""
    gone = np.add.outer(np.arange(len(table)), np.arange(table.shape[1])) % 5 == 0
    if isinstance(table, pd.DataFrame):
        return table.astype({"id": "Int64", "clumps": "Int64"}).mask(gone)
    return np.where(gone, np.nan, table)


def models():
    """Yield each model's name, with the model."""
    few = {"n_estimators": 3, "random_state": 0}
    many = {"n_estimators": 16, "random_state": 0, "max_depth": 2}
    words, days = np.array(list("abcdef"))[CLASSES], CLASSES.astype("M8[D]")
    yield "classifier", qw.RandomForestClassifier(**few, class_weight={"a": 2}).fit(X, words)
    yield "regressor", qw.RandomForestRegressor(**many, oob_score=True).fit(X, Y, 1 + ROWS % 2)
    grouped = qw.RandomForestClassifier(
        **many, voting="hard", sampling="stratified", oob_score=True
    )
    yield "grouped", grouped.fit(X, Y > 15, groups=ROWS // 2)
    yield "extra_classifier", qw.ExtraTreesClassifier(**few).fit(X, np.c_[CLASSES, A % 2])
    yield "extra_regressor", qw.ExtraTreesRegressor(**few, criterion="poisson").fit(X, np.c_[Y, B])
    tree = qw.DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=5, random_state=0)
    yield "tree_classifier", tree.fit(X, days)
    tree = qw.DecisionTreeRegressor(criterion="absolute_error", max_depth=3, random_state=0)
    yield "tree_regressor", tree.fit(X, Y, 0.1 + A / 7)
    yield "extra_tree_classifier", qw.ExtraTreeClassifier(random_state=0).fit(X, words.astype("O"))
    tree = qw.ExtraTreeRegressor(monotonic_cst=[1, 0, 0], random_state=0)
    yield "extra_tree_regressor", tree.fit(X, Y)
    yield "embedding", qw.RandomTreesEmbedding(**few, max_depth=2).fit(X)
    yield "frame_regressor", qw.RandomForestRegressor(**few).fit(FRAME, Y)
    shards = [
        qw.ExtraTreesRegressor(**few, max_depth=3 + at).fit(FRAME[at::2], Y[at::2]) for at in (0, 1)
    ]
    yield "frame_merged", qw.merge(shards)
    yield "imported", qw.from_sklearn(sklearn.ensemble.RandomForestRegressor(**many).fit(X, Y))
    yield "quantile", qw.RandomForestQuantileRegressor(**many).fit(X, Y, 1 + ROWS % 2)
    quantile = qw.ExtraTreesQuantileRegressor(**few, bootstrap=False, min_samples_leaf=3)
    yield "extra_quantile", quantile.fit(X, np.c_[Y, B], 0.1 + A / 7)
    grid = [{"max_depth": [1, 2]}, {"max_features": ["sqrt"]}]
    yield "search", qw.GridSearchOOB(qw.RandomForestRegressor(**many), grid, "r2").fit(X, Y)
    yield "text", qw.RandomForestQuantileRegressor(6, random_state=0).fit(TEXT, TEXT_Y)
    # Those above were saved in format 1, and those below in format 2.
    quantile = qw.RandomForestQuantileRegressor(**many, default_quantiles=0.7)
    yield "text_2", quantile.set_params(handle_unknown="ignore").fit(TEXT, TEXT_Y)
    shards = [
        qw.ExtraTreesRegressor(1, max_depth=2, random_state=at, handle_unknown="ignore").fit(
            TEXT.assign(tree=TEXT["tree"] + "!" * at), TEXT_Y
        )
        for at in range(12)
    ]
    yield "text_merged_2", qw.merge(shards)
    yield "copies_2", qw.RandomForestRegressor(**many, oob_score=True).fit(*WITH_COPIES)
    yield "years_2", qw.DecisionTreeRegressor(max_depth=2, monotonic_cst={2021: 1}).fit(YEARS, Y)
    yield "search_2", qw.GridSearchOOB(qw.RandomForestRegressor(**many), grid, max_error).fit(X, Y)
    yield "isolation_2", qw.IsolationForest(**few, contamination=0.1).fit(X)
    yield "text_isolation_2", qw.IsolationForest(**few, handle_unknown="ignore").fit(TEXT)
    yield "frame_imputer_2", qw.ForestImputer(**few).fit(with_gaps(FRAME))
    yield "imputer_2", qw.ForestImputer(**few, n_donors=3).fit(with_gaps(X))
    yield "selector_2", qw.ForestSelector(n_rounds=4, alpha=0.2, random_state=0).fit(X, Y)
    automatic = {"n_estimators": 10, "random_state": 0, "handle_unknown": "ignore"}
    yield "text_auto_regressor", qw.AutoForestRegressor(**automatic).fit(TEXT, TEXT_Y)
    yield "auto_classifier", qw.AutoForestClassifier(**automatic).fit(X, Y > 15)
    ends = pd.DataFrame({"event": ROWS % 3 > 0, "time": pd.to_timedelta(Y, "D")})
    yield "frame_survival_2", qw.RandomSurvivalForest(**few).fit(FRAME, ends)
    yield "extra_survival_2", qw.ExtraSurvivalTrees(**few).fit(X, np.c_[ROWS % 3 > 0, Y])
    yield "tree_survival_2", qw.SurvivalTree(random_state=0).fit(X, ends, 0.1 + A / 7)
    trial = {"treatment": LONG * LONG % 7 / 2, "groups": LONG // 2}
    causal = qw.CausalForest(200, min_samples_leaf=8, random_state=0, handle_unknown="ignore")
    yield "text_causal_2", causal.fit(TEXT, TEXT_Y, **trial, sample_weight=1 + LONG % 2)


def behaviour(name, model):
    """What the model must go on giving, in JSON's types."""
    rows = {"frame": FRAME, "years": YEARS}.get(name.split("_")[0], X)[::4]
    if name.startswith("text"):
        rows = pd.concat([STRANGE, TEXT[:6]]).astype({"size": STRANGE["size"].dtype})
    if "imputer" in name:
        filled = np.asarray(model.transform(with_gaps(rows)), object).tolist()
        return {"class": type(model).__name__, "filled": [list(map(str, row)) for row in filled]}
    if "selector" in name:
        kept = np.nan_to_num(model.transform(rows)).tolist()
        return {"class": type(model).__name__, "kept": kept, "p": model.p_values_.tolist()}
    if "isolation" in name:
        return {"class": type(model).__name__, "margins": model.decision_function(rows).tolist()}
    if "causal" in name:
        intervals = np.r_[model.predict_interval(rows), model.average_effect().intervals]
        results = {"intervals": intervals, "first bag": model.estimators_samples_[0]}
        return {"class": "CausalForest"} | {key: part.tolist() for key, part in results.items()}
    if "auto" in name:
        predict = getattr(model, "predict_proba", model.predict)
        blended = np.append(predict(rows), [model.oob_score_, *model.summary()["oob_loss"]])
        return {"class": type(model).__name__, "blended": blended.tolist()}
    forest = getattr(model, "best_estimator_", model)
    results = {"class": type(model).__name__, "leaves": forest.apply(rows)}
    if hasattr(model, "predict_survival_function"):
        results["curves"] = model.predict_survival_function(rows, times=[3, 9, 20])
    else:
        results["importances"] = forest.feature_importances_
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(rows)
        results["shares"] = np.hstack(shares) if isinstance(shares, list) else shares
        results["labels"] = model.predict(rows).astype(str)
    elif hasattr(model, "predict"):
        results["predictions"] = model.predict(rows)
    if name in ("quantile", "text", "text_2"):
        results["intervals"] = model.predict_interval(rows, 0.8)
    if name in ("classifier", "regressor", "grouped"):
        results["first bag"] = model.estimators_samples_[0]
    if name == "regressor":
        results["curve"] = qw.oob_curve(model, X, Y).score[-1]
    if name == "copies_2":
        results["curve"] = qw.oob_curve(model, *WITH_COPIES).score[-1]
    if name in ("text", "text_2"):
        results["importances out of bag"] = qw.oob_importance(model, TEXT, TEXT_Y).importances_mean
    if name == "frame_regressor":
        results["curve"] = qw.oob_curve(model, FRAME, Y).score[-1]
    return {key: np.asarray(value).tolist() for key, value in results.items()}


def main():
    warnings.simplefilter("error")
    for expected in (
        "A model file holds",
        "Column .* of X has unseen",
        "X lies beyond",
        "Some inputs",
    ):
        warnings.filterwarnings("ignore", expected)
    for name, model in models():
        if not (path := FOLDER / f"{name}.qw").exists():
            qw.save(model, path)
            # NumPy 1 cannot read the arrays that NumPy 2 writes in protocol 5.
            path.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=4))
            path.with_suffix(".json").write_text(json.dumps(behaviour(name, model)) + "\n")
    if not (path := FOLDER / "encoder_2.pickle").exists():
        encoder = qw.load(FOLDER / "text_merged_2.qw").to_sklearn()["encode"]
        path.write_bytes(pickle.dumps((encoder, encoder.transform(STRANGE)), protocol=4))
    if not (path := FOLDER / "values.qw").exists():
        model = qw.DecisionTreeRegressor(max_depth=1, random_state=np.random.RandomState(0))
        model.fit(X, Y).random_state.seed(1)
        model.values = values()
        qw.save(model, path)


if __name__ == "__main__":
    main()
