"""How a forest's score grows with its trees."""

import math
from dataclasses import dataclass, field

import numpy as np

from quickwood._base.stateful import Stateful
from quickwood._fit.data import bagged_forest, training_rows
from quickwood._oob.metrics import like
from quickwood._oob.rows import TrainingRows, lost_classes
from quickwood._oob.scoring import Scorer
from quickwood._oob.sums import OOBErrors
from quickwood._optional import axes, data_frame
from quickwood._progress import progress_bar
from quickwood._types import Array, ArrayLike, Axes, DataFrame, Floats, Scoring, Table

_FEWEST_VOTES = 3
_EVERY_SIZE_TO = 100
_WINDOW = 2
"""A score's response to error is measured on forests up to this many times smaller or larger."""


@dataclass(frozen=True, eq=False)
class OOBCurve:
    """The result of ``oob_curve``. Errors are mean squared errors, or Brier scores for classes."""

    n_trees: Array = field(repr=False)
    """1, 2, and so on, up to the size of the forest. For quantiles, steps widen past 100."""
    score: Floats = field(repr=False)
    """What a forest of so many trees is expected to score on new rows."""
    raw_score: Floats = field(repr=False)
    """The plain OOB score of the first so many trees, of which a row gets only about 37%."""
    scoring: str
    """The name of the score."""
    score_limit: float
    """The score that ever more trees approach."""
    tree_error: float
    """The error of one tree, s²."""
    tree_correlation: float
    """The correlation, rho, between the uncentred residuals of two trees."""
    error_floor: float
    """rho s². The error of T trees is this plus (1 - rho) s² / T."""

    def to_frame(self) -> DataFrame:
        """Return the scores as a pandas frame, with a row for each number of trees."""
        return data_frame({name: getattr(self, name) for name in ("n_trees", "score", "raw_score")})

    def plot(self, ax: Axes = None) -> Axes:
        """Draw the score against the number of trees, and return the matplotlib axes."""
        ax = axes(ax)
        label = f"expected on new rows: {self.score[-1]:.4g} at {self.n_trees[-1]} trees"
        (line,) = ax.plot(self.n_trees, self.score, linewidth=2, zorder=3, label=label)
        raw = f"plain out-of-bag score: {self.raw_score[-1]:.4g}"
        ax.plot(self.n_trees, self.raw_score, color="0.6", linewidth=1.2, label=raw)
        if math.isfinite(self.score_limit):
            limit = f"limit of endless trees: {self.score_limit:.4g}"
            ax.axhline(self.score_limit, color=line.get_color(), ls=":", lw=1.2, label=limit)
        ax.set(xscale="log", xlabel="Number of trees")
        ax.set_ylabel(self.scoring, parse_math=False)
        ax.set_title(
            f"Tree error {self.tree_error:.3g} \N{MULTIPLICATION SIGN} correlation "
            f"{self.tree_correlation:.2f} = error floor {self.error_floor:.3g}",
            loc="left",
            fontsize="medium",
        )
        ticks = np.outer(10 ** np.arange(10), [1, 2, 5]).ravel()
        ticks = ticks[ticks <= self.n_trees[-1]]
        ax.set_xticks(ticks, map(str, ticks))
        ax.set_xticks([], minor=True)
        ax.grid(axis="y", color="0.92")
        ax.legend(frameon=False)
        return ax


def oob_curve(
    forest: Stateful, X: Table, y: ArrayLike, scoring: Scoring = None, *, verbose: int = 0
) -> OOBCurve:
    """Score a forest after each of its trees, on the rows that they left out.

    A row's out-of-bag (OOB) prediction comes from only some of the trees, so it is worse than the
    forest's. The result's ``score`` corrects for that, and its ``raw_score`` does not.

    Parameters
    ----------
    forest : fitted forest classifier or regressor, or search
        It must have drawn its rows. The weights and groups of its fit apply here too.
    X, y : array-like
        The table that it was fitted on.
    scoring : str, callable or None, default=None
        The name of a scikit-learn scorer, a scorer, or a metric. None is the forest's
        ``oob_score`` if that is one of these, and otherwise accuracy or R2.
    verbose : int, default=0
        If positive, show a progress bar.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = quickwood.RandomForestRegressor(random_state=0).fit(X, y)
    >>> curve = quickwood.oob_curve(forest, X, y)
    >>> curve.score[[9, 99]].round(2)  # R2 with 10 and with 100 trees
    array([0.38, 0.43])
    """
    forest = bagged_forest(forest)
    if not forest._has_squared_error:
        raise TypeError(
            "oob_curve rests on the squared error of the trees, and risks have none. "
            'GridSearchOOB scores any values of n_estimators in one fit, and "auto" chooses one.'
        )
    rows = training_rows(forest, X, y)
    targets, weights = rows.targets, rows.sample_weight
    scorer = Scorer(scoring, targets.classes, forest.oob_score)
    forest._check_scorer(scorer)
    sums, is_mean = OOBErrors(rows), forest._predicts_mean()
    n_trees = _sizes(rows.trees.n_trees, is_mean)
    raw, measured, errors, sizes = np.full((4, len(n_trees)), np.nan)
    counted = rows.weights() > 0

    def score(predictions: Floats, least_trees: int) -> float:
        missing = sums.counts < least_trees
        # Scores such as ROC AUC are undefined until every class has a row.
        if (counted & ~missing).sum() < 2 or (
            scorer.scorer is not None and missing.any() and lost_classes(rows, missing)
        ):
            return math.nan
        if least_trees > 1:
            predictions = np.where(missing[:, None], np.nan, predictions)
        return scorer(targets.values, predictions, weights)

    with progress_bar(verbose, rows.trees.n_trees, "tree") as progress:
        for at, done in enumerate(sums.add(rows.trees, n_trees.tolist())):
            means, least = sums.predictions(), _least_trees(rows, sums.counts)
            predictions = means if is_mean else forest._predict_oob(rows.first(done))
            raw[at] = measured[at] = score(predictions, 1)
            if least > 1:
                measured[at] = score(predictions, least)
            errors[at] = sums.error(means, least)
            sizes[at] = 1 / sums.mean(1 / np.maximum(sums.counts, 1), least)
            if progress:
                progress(done)
    terms = sums.terms()
    # Some deviances refuse the very targets as predictions.
    truth = like(predictions, sums.truth)
    perfect = scorer(targets.values, truth + 1e-12 * (predictions - truth), weights)
    wanted = np.append(n_trees, np.inf)
    scores = perfect + _rescale(measured - perfect, errors, sizes, wanted, terms.error(wanted))
    correlation = terms.floor / terms.single if terms.single else math.nan
    limit = math.nan if math.isnan(terms.floor) else float(scores[-1])
    return OOBCurve(
        n_trees, scores[:-1], raw, scorer.name, limit, terms.single, correlation, terms.floor
    )


def _sizes(n_trees: int, predicts_mean: bool) -> Array:
    """Return the sizes to score. If each needs a prediction of its own, later ones rise by 5%."""
    if predicts_mean or n_trees <= _EVERY_SIZE_TO:
        return np.arange(1, n_trees + 1)
    steps = math.ceil(math.log(n_trees / _EVERY_SIZE_TO, 1.05))
    later = np.geomspace(_EVERY_SIZE_TO, n_trees, steps + 1).round().astype(int)
    return np.union1d(np.arange(1, _EVERY_SIZE_TO), later)


def _least_trees(rows: TrainingRows, counts: Array) -> int:
    """Return how many trees a row needs for the correction to start from it.

    Two votes decide no better than one, so rows with so few say little about a larger forest.
    They can be set aside only where every row is as likely to be among them.
    """
    bags = rows.bags
    even = bags.strata is None and (bags.weights is None or bags.groups is not None)
    if rows.targets.classes is None or not even or counts.min() >= _FEWEST_VOTES:
        return 1
    return int(np.clip(np.median(counts), 1, _FEWEST_VOTES))


def _rescale(gaps: Floats, errors: Floats, sizes: Floats, wanted: Floats, goals: Floats) -> Floats:
    """Return the gap to a perfect score that forests of the ``wanted`` sizes would have.

    The first three arrays are measured after each tree: the gap, the squared error, and the trees
    behind a row's prediction. Each wanted size starts from the first measurement with as many
    trees a row, or else the last. Its gap is then scaled to ``goals``, the squared errors that
    are known for the wanted sizes, as the power of the error that it follows nearby: 1 for squared
    error itself, 1/2 for its root, and whatever is found for accuracy or log loss.
    """
    (measured,) = np.nonzero(np.isfinite(gaps))
    if not len(measured):
        return np.full(len(wanted), np.nan)
    places = np.maximum.accumulate(sizes[measured]).searchsorted(wanted)
    anchors = measured[places.clip(max=len(measured) - 1)]
    result: Floats = gaps[anchors]
    for anchor in np.unique(anchors):
        size = wanted[anchor]
        near = slice(*wanted.searchsorted([(size - 1) // _WINDOW, size * _WINDOW], "right"))
        usable = (gaps[near] * np.sign(gaps[anchor]) > 0) & (errors[near] > 0)
        if usable.sum() < 2 or errors[anchor] == 0:
            continue
        x, y = np.log(errors[near][usable]), np.log(np.abs(gaps[near][usable]))
        x -= x.mean()
        served = (anchors == anchor) & ~np.isnan(goals)
        if (spread := x @ x) > 1e-20:
            result[served] *= (goals[served] / errors[anchor]) ** max(x @ y / spread, 0)
    return result
