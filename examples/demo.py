"""The same forests from scikit-learn and from quickwood, on data that scikit-learn ships."""

from time import perf_counter

from sklearn import datasets, ensemble
from sklearn.model_selection import train_test_split

import quickwood

PROBLEMS = [
    ("breast cancer", "RandomForestClassifier", datasets.load_breast_cancer(return_X_y=True)),
    ("digits", "RandomForestClassifier", datasets.load_digits(return_X_y=True)),
    ("diabetes", "RandomForestRegressor", datasets.load_diabetes(return_X_y=True)),
    ("Friedman #1", "RandomForestRegressor", datasets.make_friedman1(20_000, random_state=0)),
]


def timed(call, *arguments):
    start = perf_counter()
    call(*arguments)
    return 1000 * (perf_counter() - start)


print("100 trees on all cores. The score is accuracy, or R2, on held-out rows.")
for name, estimator, (X, y) in PROBLEMS:
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    title = f"{name}, {len(X_train):,} x {X.shape[1]}"
    print(f"\n{title:28}{'fit (ms)':>10}{'predict (ms)':>14}{'score':>8}")
    times = []
    for label, library in [("scikit-learn", ensemble), ("quickwood", quickwood)]:
        forest = getattr(library, estimator)(n_jobs=-1, random_state=0)
        fit, predict = timed(forest.fit, X_train, y_train), timed(forest.predict, X_test)
        print(f"  {label:26}{fit:10.1f}{predict:14.2f}{forest.score(X_test, y_test):8.3f}")
        times.append((fit, predict))
    fit_ratio, predict_ratio = (theirs / ours for theirs, ours in zip(*times, strict=True))
    print(f"  {'times faster':26}{fit_ratio:10.1f}{predict_ratio:14.1f}")
