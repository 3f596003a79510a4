"""The fit of a blend, from top to bottom. docs/automatic.md describes it for users.

1. Forests and an additive model learn y, and one more forest learns what the additive model leaves.
2. They are weighed by their predictions of rows that they did not see.
3. Further forests learn what that blend leaves, and all are weighed again.
4. For classes, a link turns the blend's scores into probabilities.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from quickwood._blend.calibration import Link
from quickwood._blend.model import NO_LIMITS, Additive, Blend, with_first_class
from quickwood._core import Forest
from quickwood._fit.data import TrainingData
from quickwood._oob.bags import seeds_of
from quickwood._oob.rows import TrainingRows, unfairness
from quickwood._oob.scoring import Scorer
from quickwood._parameters import draw_seeds
from quickwood._progress import progress_bar
from quickwood._stacking.additive import AdditiveFit
from quickwood._stacking.blas import one_blas_thread
from quickwood._stacking.members import Member, Probes, held_out
from quickwood._stacking.problem import Problem
from quickwood._stacking.weights import Evidence, Stack
from quickwood._types import Array, Floats, Progress, Seed, State
from quickwood._warn import warn

_ON_TARGETS = (
    # For numbers this is the default forest, which is hard to beat where few columns matter.
    Member("random forest", "best", 1 / 3, 1, prior=0.25, share_for_numbers=1),
    Member("extra trees", "random", 0.7, 1, prior=0.25),
)
_ADDITIVE_PRIOR = 0.25
_ON_ADDITIVE = Member("additive model + random forest", "best", 1 / 3, 5, prior=0.25)
_ON_BLEND = (
    Member("correction by random forest", "best", 1 / 3, 3, prior=0.4),
    Member("correction by extra trees", "random", 0.7, 3, prior=0.4),
)
_N_FORESTS = len(_ON_TARGETS) + 1 + len(_ON_BLEND)
_SETTLED = 0.02
"""If a row's residuals of classes are all below this they count as 0, so that trees stop early."""
_LINK_CELLS = 1 << 20
"""The link is fitted on no more scores than this."""


class Outcome(NamedTuple):
    """All that a fit learns."""

    blend: Blend
    stump: Forest
    """A tree of one leaf, of the kind and encoding of a plain forest on the same table."""
    oob_score: float
    summary: State
    """The ``names``, ``weights`` and ``losses`` of the members, and last of the blend."""


class _Grown(NamedTuple):
    """A forest that has just been grown."""

    member: Member
    trees: Forest
    held_out: Array
    """In float32, since with many classes these arrays outweigh the trees."""
    loss: float
    """That of ``held_out``, on whatever the forest has learned."""


class _Candidate(NamedTuple):
    """A member that has been judged, and may yet be dropped."""

    name: str
    trees: Forest | None
    has_additive: bool
    evidence: Evidence
    echo: Floats
    loss: float


def fit_blend(data: TrainingData, n_trees: int, random_state: Seed, verbose: int) -> Outcome:
    """Fit every member on the one ranked table of ``data``, and blend those that help."""
    random = check_random_state(random_state)
    problem = Problem.of(data, random)
    with progress_bar(verbose, _N_FORESTS * n_trees, "tree") as progress:
        grow = _Grower(problem, n_trees, random, progress)

        # Forests come first, since they check the values of X.
        direct = [grow(member, None) for member in _ON_TARGETS]
        with one_blas_thread():
            probes = Probes(problem, problem.targets - direct[0].held_out, random)
            additive = AdditiveFit(problem, random)
            alone = _judge_additive(additive, problem, probes)
        on_additive = grow(_ON_ADDITIVE, problem.targets - alone.evidence.held_out)

        with one_blas_thread():
            candidates = [_judge(grown, probes) for grown in direct]
            candidates += [alone, _added(alone, _judge(on_additive, probes, alone.echo))]
            stack = Stack(problem, [candidate.evidence for candidate in candidates])
            echo = np.tensordot(stack.weights, [candidate.echo for candidate in candidates], 1)
        residuals = stack.residuals()
        if data.targets.classes:
            residuals[np.abs(residuals).max(axis=1) < _SETTLED] = 0
        corrections = [grow(member, residuals) for member in _ON_BLEND]
        del residuals, on_additive

    with one_blas_thread():
        candidates += [_judge(grown, probes, echo) for grown in corrections]
        stack = Stack(problem, [candidate.evidence for candidate in candidates])
        share = float(stack.weights[[candidate.has_additive for candidate in candidates]].sum())
        # Probabilities cannot go on in a straight line.
        leftover = None if data.targets.classes else problem.targets - alone.evidence.held_out
        parts = _in_units_of_y(problem, candidates, stack.weights, additive.model(share, leftover))
        link, predictions = _calibrate(problem, stack, random)

    plan = _ON_TARGETS[0].plan(problem, None, draw_seeds(random, 1))
    stump = plan._replace(growth={"min_samples_split": len(predictions) + 1}).grow(
        range(1), data.n_jobs
    )
    # The core makes sure that X stays the same only while trees grow.
    data.X.verify(data.n_jobs)
    return Outcome(
        Blend(*parts, link, predictions.shape[1], _limits(problem, parts[0])),
        stump.with_bags(None, plan.seeds),
        _score(plan.rows(direct[0].trees), predictions),
        _summarise(problem, candidates, stack.weights, predictions),
    )


class _Grower:
    """Grows one forest after another, under one progress bar."""

    def __init__(
        self,
        problem: Problem,
        n_trees: int,
        random: np.random.RandomState,
        progress: Progress | None,
    ) -> None:
        self._problem, self._n_trees, self._random = problem, n_trees, random
        self._progress, self._n_grown = progress, 0

    def __call__(self, member: Member, residuals: Floats | None) -> _Grown:
        """Return a forest that has learned ``residuals``, or else the targets."""
        problem, before, progress = self._problem, self._n_grown, self._progress
        plan = member.plan(problem, residuals, draw_seeds(self._random, self._n_trees))
        report = None if progress is None else lambda done: progress(before + done)
        trees = plan.grow(range(self._n_trees), plan.data.n_jobs, report)
        self._n_grown += self._n_trees
        found = held_out(problem, trees)
        if (missing := np.isnan(found[:, 0]))[problem.weights > 0].all():
            raise ValueError(unfairness(plan.rows(trees), missing))
        learned = problem.targets if residuals is None else residuals
        return _Grown(member, trees, found.astype(np.float32), problem.loss(learned - found))


def _judge(grown: _Grown, probes: Probes, base_echo: Floats | None = None) -> _Candidate:
    """Judge a forest of the targets, or of the residuals of a model that has ``base_echo``."""
    member, trees, found, loss = grown
    if base_echo is None:
        echo, leak = probes.echo(trees, probes.values), 0.0
    else:
        whole, of_base = np.hsplit(probes.echo(trees, np.hstack([probes.values, base_echo])), 2)
        echo, leak = whole - of_base, probes.leak(of_base)
    evidence = Evidence(found, leak, member.prior)
    return _Candidate(member.name, trees, False, evidence, echo, loss / (1 + leak) ** 2)


def _judge_additive(additive: AdditiveFit, problem: Problem, probes: Probes) -> _Candidate:
    found, echo = additive.held_out(problem.targets), additive.held_out(probes.values)
    evidence = Evidence(found.astype(np.float32), 0, _ADDITIVE_PRIOR)
    return _Candidate(
        "additive model", None, True, evidence, echo, problem.loss(problem.targets - found)
    )


def _added(additive: _Candidate, forest: _Candidate) -> _Candidate:
    """Return the additive model and a forest of its residuals as one member."""
    found = additive.evidence.held_out + forest.evidence.held_out
    evidence = forest.evidence._replace(held_out=found)
    return forest._replace(has_additive=True, evidence=evidence, echo=additive.echo + forest.echo)


def _in_units_of_y(
    problem: Problem, candidates: list[_Candidate], weights: Floats, additive: Additive
) -> tuple[Additive, list[tuple[Forest, float]]]:
    """Return the additive model and the forests that have weight, as a ``Blend`` holds them."""
    constant, forests = problem.mean + problem.scale * additive.constant, []
    for candidate, weight in zip(candidates, weights.tolist(), strict=True):
        if (trees := candidate.trees) is not None and weight:
            forests.append((trees.with_bags(None, seeds_of(trees)), weight * problem.scale))
            if trees.n_classes:
                constant -= weight * problem.mean  # It has learned the targets with their mean.
    return Additive(constant, [curve.times(problem.scale) for curve in additive.terms]), forests


def _limits(problem: Problem, additive: Additive) -> tuple[float, float]:
    """Return the range of the additive model's scores, widened by that of y for the trends."""
    data, counted = problem.data, problem.weights > 0
    if data.targets.classes is not None:
        return NO_LIMITS
    scores, y = additive.curves.predict(data.X, data.n_jobs)[counted], data.targets.values[counted]
    room = float(y.max()) - float(y.min())
    return float(scores.min()) - room, float(scores.max()) + room


def _calibrate(
    problem: Problem, stack: Stack, random: np.random.RandomState
) -> tuple[Link | None, Floats]:
    """Return the link, and the rows' honest probabilities or standardised predictions."""
    predictions, targets = problem.targets - stack.honest_errors(), problem.data.targets
    if targets.classes is None:
        return None, predictions
    predictions += problem.mean
    scores = with_first_class(predictions) if len(targets.classes[0]) == 2 else predictions
    rows = problem.sample(_LINK_CELLS // scores.shape[1], random, stack.scored)
    link = Link.fit(scores[rows], targets.values[rows, 0], problem.weights[rows])
    return link, link.apply(scores)


def _score(rows: TrainingRows, predictions: Floats) -> float:
    """Return the accuracy or R2 of held-out predictions, or NaN if too many rows have none."""
    if flaw := unfairness(rows, np.isnan(predictions[:, 0])):
        warn(f"oob_score_ is NaN, and the members' weights rest on a part of the table. {flaw}")
        return np.nan
    scorer = Scorer(None, rows.targets.classes, True)
    return scorer(rows.targets.values, predictions, rows.bags.weights)


def _summarise(
    problem: Problem, candidates: list[_Candidate], weights: Floats, predictions: Floats
) -> State:
    errors = predictions[:, -len(problem.mean) :] - problem.targets
    if problem.data.targets.classes:
        errors -= problem.mean
    return {
        "names": [candidate.name for candidate in candidates] + ["blend"],
        "weights": np.append(weights, np.nan),
        "losses": np.array([candidate.loss for candidate in candidates] + [problem.loss(errors)]),
    }
