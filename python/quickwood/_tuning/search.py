"""Grid search on out-of-bag (OOB) rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from time import perf_counter
from typing import ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from quickwood._base.estimator import refuse_blend
from quickwood._base.forest import SCORED_FORESTS, BaseForest, scores_oob
from quickwood._base.stateful import Stateful
from quickwood._fit.data import TrainingTable, read_table
from quickwood._fit.plan import Executor, plan_forest
from quickwood._fit.run import fit_forest, grow_forest, read_forest_data
from quickwood._oob.rows import TrainingRows, unfairness
from quickwood._oob.scoring import FINDINGS, Scorer, findings_by_name, lacks_prediction
from quickwood._oob.sums import BUFFER_BYTES, OOBSums, channel_count
from quickwood._optional import axes, data_frame
from quickwood._parameters import check_parameters, draw_seeds, growth_limits
from quickwood._progress import progress_in_steps
from quickwood._state import require
from quickwood._tuning.grid import default_grids, share_fits, value_key
from quickwood._tuning.search_plot import plot_search
from quickwood._types import (
    Array,
    ArrayLike,
    Axes,
    DataFrame,
    Floats,
    Parameters,
    Scoring,
    SklearnObject,
    State,
    Table,
)
from quickwood._warn import type_name, warn

Grid = Mapping[str, Sequence[object]]


def _forest_has(method: str) -> Callable[["GridSearchOOB"], bool]:
    return lambda search: hasattr(search.estimator, method)


class GridSearchOOB(MetaEstimatorMixin, Stateful):
    """``GridSearchCV`` for forests, scored on the rows that each tree left out.

    A setting's score is exactly the ``oob_score_`` of a forest fitted with it. Settings that differ
    only in ``n_estimators``, ``max_depth`` and ``min_samples_split`` share one fit; for
    quantiles, those that differ only in ``n_estimators`` and ``default_quantiles``.

    Parameters
    ----------
    estimator : forest classifier, regressor or survival forest
        One of quickwood's, with ``bootstrap=True``. All settings use the same seeds: unless its
        ``random_state`` is an integer, one is drawn from it.
    param_grid : dict, list of dicts or None, default=None
        The values to try for each parameter, as ``GridSearchCV`` takes them. None raises
        ``max_features`` until the score falls, with several values of ``min_samples_split`` at
        each step. If small trees won, it then tries larger leaves. If not, it tries a larger forest
        on larger samples, provided that ``n_estimators``, ``max_samples``, ``sampling`` and weights
        are left alone.
    scoring : str, callable or None, default=None
        The name of a scikit-learn scorer, a scorer, or a metric. None is the estimator's
        ``oob_score`` if that is one of these, and otherwise accuracy, R2 or Harrell's C. Higher is
        better, so a metric that scores perfect predictions lowest is negated.
    verbose : int, default=0
        If positive, ``fit`` shows a progress bar.

    Attributes
    ----------
    best_estimator_ : forest
        Fitted with the best setting; of equals, the first. It makes all predictions.
    best_params_ : dict
        That setting.
    best_score_ : float
        Its score. The best of many is a little optimistic.
    best_index_ : int
        Its place in ``cv_results_``.
    cv_results_ : dict
        Arrays with an entry per setting tried, under ``GridSearchCV``'s names for a single split.
        Settings that share a fit share its time.
    n_fits_ : int
        How many forests were grown to score the grid.
    refit_time_ : float
        The seconds that fitting ``best_estimator_`` took. Next to none if its trees were the last
        to be grown, since those are kept.
    scorer_ : callable
        The score as a scikit-learn scorer, which ``score`` uses.

    Examples
    --------
    >>> from quickwood import GridSearchOOB, RandomForestRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> grid = {"max_features": [3, 10], "min_samples_split": [2, 20]}
    >>> GridSearchOOB(RandomForestRegressor(random_state=0), grid).fit(X, y).best_params_
    {'max_features': 3, 'min_samples_split': 20}
    """

    __module__ = "quickwood"
    _learned = frozenset({"best_estimator_", "_metric"})
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    best_estimator_: BaseForest
    _metric: State | None = None
    """``Scorer.findings`` of the fit. None in a state of format 1."""

    def __init__(
        self,
        estimator: BaseForest,
        param_grid: Grid | Sequence[Grid] | None = None,
        scoring: Scoring = None,
        *,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.verbose = verbose

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every setting, and fit the best. The forest's ``fit`` gets the arguments."""
        base = self._base()
        # A wrong name is refused before any forest is grown.
        base._scorer_type(self.scoring, None)
        tables = _SharedTable(base, X)
        n_rows, n_features = tables.table.values.shape
        settings: list[Parameters] = []
        scores: list[float] = []
        grids: Iterable[Grid | Sequence[Grid]] = (
            default_grids(base, n_features, sample_weight is not None, settings, scores)
            if self.param_grid is None
            else [self.param_grid]
        )
        candidates: list[BaseForest] = []
        times = np.empty((2, 0))
        scorer, flaws, n_fits = None, set[str](), 0
        with progress_in_steps(self.verbose, "fit") as step:
            for grid in grids:
                first = len(settings)
                settings += ParameterGrid(grid)
                candidates += (new := _candidates(base, settings[first:]))
                fits = share_fits(new)
                progress = step(n_fits + len(fits) + 1)
                results = np.empty((3, len(new)))
                for positions in fits:
                    if progress:
                        progress(n_fits)
                    start = perf_counter()
                    # This lets go of the trees of the fit before, so one forest is held at a time.
                    shared = _SharedFit([new[at] for at in positions], n_rows)
                    shared.grow(tables.read_for(shared.forest), y, sample_weight, groups)
                    grown = perf_counter()
                    scorer = scorer or self._scorer(shared.forest, {})
                    results[0, positions] = shared.score(scorer, flaws)
                    results[1, positions] = (grown - start) / len(positions)
                    results[2, positions] = (perf_counter() - grown) / len(positions)
                    n_fits += 1
                scores += results[0].tolist()
                times = np.hstack([times, results[1:]])
            _check_scores(np.array(scores), n_rows, flaws)
            best, start = int(np.nanargmax(scores)), perf_counter()
            executor = shared.executor(candidates[best])
            del shared
            forest = clone(base).set_params(**deepcopy(settings[best]))
            table = tables.read_for(candidates[best])
            fit_forest(forest, table, y, sample_weight, groups, executor)
            if progress:
                progress(n_fits + 1)
        # In one step, so that Ctrl-C cannot leave the results of two searches mixed.
        self.__dict__.update(
            refit_time_=perf_counter() - start,
            best_estimator_=forest,
            _metric=scorer and scorer.findings(),
            best_params_=settings[best],
            best_index_=best,
            best_score_=scores[best],
            cv_results_=_results(settings, np.array(scores), *times),
            n_fits_=n_fits,
            n_splits_=1,
            multimetric_=False,
        )
        return self

    def _base(self) -> BaseForest:
        """Return a copy of ``estimator`` whose seed is fixed."""
        refuse_blend(self.estimator)
        if not scores_oob(self.estimator):
            raise TypeError(
                f"GridSearchOOB needs {SCORED_FORESTS}, not "
                f"{type_name(self.estimator)}. In a Pipeline, make the search the last step."
            )
        base: BaseForest = clone(self.estimator)
        check_parameters(base)
        if not isinstance(base.random_state, int | np.integer):
            base.random_state = int(draw_seeds(base.random_state, 1)[0])
        return base

    def _scorer(self, forest: BaseForest, findings: State | None) -> Scorer:
        """Return a scorer that knows these ``findings``, or if None those of a format-1 search."""
        classes = forest._classes()
        own_score = findings is not None and self.estimator.oob_score
        scorer = forest._scorer_type(self.scoring, classes, own_score, negate_losses=True)
        scorer.recall(findings_by_name(self.scoring, classes) if findings is None else findings)
        return scorer

    def _predictor(self) -> BaseForest:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _check_state(self) -> None:
        super()._check_state()
        for forest in self.estimator, vars(self).get("best_estimator_", self.estimator):
            require(scores_oob(forest), "forest")
        found = self._metric or {}
        require(type(found) is dict and found.keys() <= set(FINDINGS), "description of its metric")

    def predict(self, X: Table, **keywords: object) -> SklearnObject:
        """Return the predictions of ``best_estimator_``."""
        return self._predictor().predict(X, **keywords)

    @available_if(_forest_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Table) -> SklearnObject:
        """Return the probabilities of ``best_estimator_``."""
        return self._predictor().predict_proba(X)

    @available_if(_forest_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Table) -> SklearnObject:
        """Return the log probabilities of ``best_estimator_``."""
        return self._predictor().predict_log_proba(X)

    @available_if(_forest_has("predict_interval"))  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Table, coverage: float = 0.9) -> SklearnObject:
        """Return the prediction intervals of ``best_estimator_``."""
        return self._predictor().predict_interval(X, coverage)

    @available_if(_forest_has("predict_survival_function"))  # type: ignore[untyped-decorator]
    def predict_survival_function(self, X: Table, *args: bool, **keywords: object) -> SklearnObject:
        """Return the survival curves of ``best_estimator_``."""
        return self._predictor().predict_survival_function(X, *args, **keywords)

    @available_if(_forest_has("predict_survival_function"))  # type: ignore[untyped-decorator]
    def predict_cumulative_hazard_function(
        self, X: Table, *args: bool, **keywords: object
    ) -> SklearnObject:
        """Return the cumulative hazards of ``best_estimator_``."""
        return self._predictor().predict_cumulative_hazard_function(X, *args, **keywords)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score ``best_estimator_`` on these rows, by ``scoring``."""
        keywords = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self.scorer_(self._predictor(), X, y, **keywords))

    @property
    def scorer_(self) -> SklearnObject:
        """``scoring`` as a scikit-learn scorer. It is made on demand, so that none is saved."""
        forest = self._predictor()
        return self._scorer(forest, self._metric).scorer or check_scoring(forest)

    @property
    def classes_(self) -> SklearnObject:
        """The classes of ``best_estimator_``."""
        return self._predictor().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._predictor().n_features_in_

    @property
    def feature_names_in_(self) -> SklearnObject:
        """The names of those columns, if all were strings."""
        return self._predictor().feature_names_in_

    def to_sklearn(self) -> SklearnObject:
        """Return ``best_estimator_``, made of scikit-learn's own objects."""
        return self._predictor().to_sklearn()

    def to_frame(self) -> DataFrame:
        """Return a pandas frame of each setting and its score, best first."""
        self._predictor()
        results = self.cv_results_
        columns = {
            name.removeprefix("param_"): values.astype(object).filled(np.nan)
            for name, values in results.items()
            if name.startswith("param_")
        }
        columns |= {"score": results["mean_test_score"], "rank": results["rank_test_score"]}
        return data_frame(columns).infer_objects().sort_values("rank", kind="stable")

    def plot(self, ax: Axes = None) -> Axes:
        """Draw the score against the two parameters with the most values, and return the axes."""
        defaults = self.estimator.get_params(deep=False)
        name = self._scorer(self._predictor(), self._metric).name
        settings = self.cv_results_["params"]
        varied = {key: defaults[key] for setting in settings for key in setting}
        settings = [varied | setting for setting in settings]
        return plot_search(axes(ax), settings, self.cv_results_["mean_test_score"], name)

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))


class _SharedTable:
    """X, converted and ranked once for each run of fits with the same ``categorical_features``."""

    def __init__(self, forest: BaseForest, X: Table) -> None:
        self._X, self._key = X, value_key(forest.categorical_features)
        self.table = read_table(forest, X)

    def read_for(self, forest: BaseForest) -> TrainingTable:
        if (key := value_key(forest.categorical_features)) != self._key:
            # Each fit checks that X has not changed since the first on its table. None follows.
            self.table.dataset(forest.n_jobs).verify(forest.n_jobs)
            self._key, self.table = key, read_table(forest, self._X)
        return self.table


class _SharedFit:
    """Candidates that are all parts of one forest: its first trees, cut short."""

    def __init__(self, candidates: list[BaseForest], n_rows: int) -> None:
        self.candidates = candidates
        self.limits = [growth_limits(candidate.__dict__, n_rows) for candidate in candidates]
        self.sizes = [candidate.n_estimators for candidate in candidates]
        depths, splits = zip(*self.limits, strict=True)
        self.forest = candidates[0]._copy()
        self.forest.set_params(
            n_estimators=max(self.sizes),
            max_depth=None if None in depths else max(depths),
            min_samples_split=min(splits),
            oob_score=False,
            verbose=0,
        )

    def grow(
        self,
        table: TrainingTable,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> None:
        """Take the steps of ``fit_forest`` up to its out-of-bag work, which ``score`` replaces."""
        with self.forest._refit() as draft:
            plan = plan_forest(draft, read_forest_data(draft, table, y, sample_weight, groups))
            # Where a tree is cut short, a split must know what it would predict as a leaf.
            plan.growth["summarise_splits"] = len(set(self.limits)) > 1
            rows = grow_forest(draft, plan.with_copies())
        assert rows is not None  # Every candidate has a bootstrap.
        self.rows = rows

    def executor(self, candidate: BaseForest) -> Executor | None:
        """Return what hands these trees to the fit of ``candidate``, if it would grow the same."""
        if len(set(self.limits)) > 1 or not any(candidate is own for own in self.candidates):
            return None
        trees = self.rows.trees
        return lambda plan, wanted: plan.bags.put_into(trees.select(wanted))

    def _predict(self, rows: TrainingRows) -> Iterator[tuple[int, TrainingRows, Floats]]:
        """Yield each candidate's place, the rows with its trees, and its out-of-bag predictions."""
        sizes = [rows.trees.n_trees if size == "auto" else int(size) for size in self.sizes]
        if not self.forest._predicts_mean():
            for at, part in enumerate(map(rows.first, sizes)):
                yield at, part, self.candidates[at]._predict_oob(part)
            return
        limits = list(dict.fromkeys(self.limits))
        at_once = max(1, BUFFER_BYTES // (8 * rows.bags.n_rows * channel_count(rows.trees)))
        for first in range(0, len(limits), at_once):
            some = limits[first : first + at_once]
            sums = OOBSums(rows, some if len(limits) > 1 else None)
            for size in sums.add(rows.trees, sorted(set(sizes))):
                part = rows.first(size)
                for at, limit in enumerate(self.limits):
                    if sizes[at] == size and limit in some:
                        yield at, part, sums.predictions(some.index(limit))

    def score(self, scorer: Scorer, flaws: set[str]) -> Floats:
        """Return each candidate's score, or NaN where it is unfair. The reasons join ``flaws``."""
        rows, scores = self.rows, np.full(len(self.candidates), np.nan)
        for at, part, predictions in self._predict(rows):
            self.candidates[at]._check_scorer(scorer)
            if flaw := unfairness(part, lacks_prediction(predictions)):
                flaws.add(flaw)
            else:
                scores[at] = scorer(rows.targets.values, predictions, rows.sample_weight)
        return scores


def _candidates(base: BaseForest, settings: list[Parameters]) -> list[BaseForest]:
    """Return an unfitted forest for each setting, or refuse a bad one before any is grown."""
    if not settings:
        raise ValueError("param_grid holds no setting to try.")
    # `set_params` refuses unknown names, but is too slow to call for each setting.
    base._copy().set_params(**{name: None for setting in settings for name in setting})
    candidates = [base._copy() for _ in settings]
    for forest, setting in zip(candidates, settings, strict=True):
        forest.__dict__.update(setting)
        check_parameters(forest)
        if not forest.bootstrap:
            raise ValueError(
                "GridSearchOOB needs out-of-bag rows, and with bootstrap=False there are none. "
                "Give the estimator bootstrap=True."
            )
    return candidates


def _check_scores(scores: Floats, n_rows: int, flaws: set[str]) -> None:
    cause = min(flaws, default="The score is undefined.")
    if (failed := np.isnan(scores).sum()) == len(scores):
        raise ValueError(f"No setting has an out-of-bag score on {n_rows} samples. {cause}")
    if failed:
        warn(f"{failed} of {len(scores)} settings score NaN. {cause}")


def _results(
    settings: list[Parameters], scores: Floats, fit_times: Floats, score_times: Floats
) -> dict[str, object]:
    results: dict[str, object] = {}
    for stage, times in (("fit", fit_times), ("score", score_times)):
        results |= {f"mean_{stage}_time": times, f"std_{stage}_time": np.zeros(len(times))}
    for name in sorted({name for setting in settings for name in setting}):
        results[f"param_{name}"] = _column(settings, name)
    ranks = rankdata(-np.nan_to_num(scores, nan=-np.inf), method="min").astype(np.int32)
    return results | {
        "params": settings,
        "split0_test_score": scores,
        "mean_test_score": scores.copy(),
        "std_test_score": np.zeros(len(scores)),
        "rank_test_score": ranks,
    }


def _column(settings: list[Parameters], name: str) -> Array:
    """Return one parameter's values, masked in the settings that lack it."""
    values = {at: setting[name] for at, setting in enumerate(settings) if name in setting}
    kinds = set(map(type, values.values()))
    numeric = len(kinds) == 1 and issubclass(next(iter(kinds)), int | float | np.number)
    column: Array = np.ma.MaskedArray(
        np.zeros(len(settings), kinds.pop() if numeric else object), True
    )
    for at, value in values.items():
        column[at] = value
    return column
