"""A fit from top to bottom: read the input, plan, grow the trees, use the out-of-bag (OOB) rows.

Every step works on a draft of the estimator, so one that fails or is interrupted changes nothing.
"""

from dataclasses import replace

from sklearn.exceptions import DataConversionWarning

from quickwood._base.estimator import Estimator
from quickwood._base.forest import BaseForest
from quickwood._core import Forest, fingerprint
from quickwood._encoding import precise_columns
from quickwood._fit.data import TrainingData, TrainingTable, read_data, read_table
from quickwood._fit.plan import Executor, FitPlan, plan_forest, plan_tree, reads_oob
from quickwood._input.schema import on_extended_schema
from quickwood._input.targets import Targets
from quickwood._oob.risks import RiskNoise
from quickwood._oob.rows import TrainingRows, lopsidedness, oob_attributes
from quickwood._oob.sums import FEWEST_TREES, OOBErrors
from quickwood._parameters import feature_count
from quickwood._progress import progress_in_steps
from quickwood._types import ArrayLike, Table
from quickwood._warn import warn


def fit_tree(tree: Estimator, X: Table, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
    """Fit a single tree."""
    with tree._refit() as draft:
        data = read_data(draft, read_table(draft, X), y, sample_weight)
        draft._forest = plan_tree(draft, data).grow(range(1), data.n_jobs)
        draft.max_features_ = feature_count(tree.max_features, draft.n_features_in_)


def fit_forest(
    forest: BaseForest,
    X: Table | TrainingTable,
    y: ArrayLike | Targets | None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    executor: Executor | None = None,
) -> None:
    """Fit a forest of any kind, by default in this process. X and y may have been read already."""
    earlier = forest._earlier()
    with forest._refit() as draft:
        data = read_forest_data(draft, X, y, sample_weight, groups, earlier)
        if earlier is not None:
            _keep_trees(draft, earlier)

        rows = grow_forest(draft, plan_forest(draft, data), executor)

        if rows is not None:
            if draft.oob_score:
                predictions = draft._predict_oob(rows)
                scorer = draft._scorer_type(None, data.targets.classes, draft.oob_score)
                draft.__dict__.update(oob_attributes(predictions, rows, scorer))
            if learn := draft._recipe().learn_from_oob:
                learn(rows, data.table.values)
        elif earlier is not None and len(earlier) == len(draft):
            # No tree was added, so what the kind learned from the trees' own rows still holds.
            for name in (earlier._learned & vars(earlier).keys()) - vars(draft).keys():
                if name.startswith("_"):
                    setattr(draft, name, getattr(earlier, name))
        if reads_oob(draft):
            # The core has made sure that X stayed the same only until the trees had grown.
            data.X.verify(data.n_jobs)


def read_forest_data(
    draft: BaseForest,
    X: Table | TrainingTable,
    y: ArrayLike | Targets | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    earlier: BaseForest | None = None,
) -> TrainingData:
    """Check the parameters and the arguments. A warm start reads X as the ``earlier`` trees do."""
    _check_sampling(draft, has_groups=groups is not None)
    draft._check_combinations()
    if not isinstance(X, TrainingTable):
        X = read_table(draft, X, None if earlier is None else earlier._layout())
    data = read_data(draft, X, y, sample_weight, groups)
    warn_of_column(data.targets)
    return data


def warn_of_column(targets: Targets) -> None:
    """Warn as scikit-learn's forests do if y had the shape (n, 1)."""
    if targets.came_as_column:
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
        )


def grow_forest(
    draft: BaseForest, plan: FitPlan, executor: Executor | None = None
) -> TrainingRows | None:
    """Give the draft its trees. Return their rows, if all the trees drew from the plan's bags."""
    kept, data, bags = draft._forest, plan.data, plan.bags
    shares_bags = kept is None or draft._bags == bags
    if kept is not None and shares_bags:
        kept = bags.put_into(kept)  # The plan may have found copies that they did not know of.

    if kept is not None and kept.n_trees == draft.n_estimators:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        trees = kept
    else:
        # An executor shows its own progress.
        with progress_in_steps(0 if executor else draft.verbose, "tree") as step:
            executor = executor or (lambda plan, new: plan.grow(new, data.n_jobs, step(len(new))))
            if draft.n_estimators == "auto":
                trees = _grow_until_settled(draft, plan, kept, executor)
            else:
                trees = _grow_to(draft.n_estimators, kept, plan, executor)
        draft._bags = None  # Unless old and new trees share theirs, as below.

    n_new = trees.n_trees - len(draft._settings)
    draft._forest = trees
    draft._settings = [*draft._settings, *[draft._tree_parameters()] * n_new]
    if not shares_bags:
        return None
    # The fingerprint is exact in the precise columns, and only the trees can tell which those are.
    if draft.bootstrap and (precise := precise_columns(trees)) != precise_columns(kept):
        exact = fingerprint(data.X, data.targets.values, data.n_jobs, precise)
        bags = replace(bags, fingerprint=exact)
    draft._bags = bags
    return plan.rows(trees) if draft.bootstrap else None


def _grow_to(size: int, trees: Forest | None, plan: FitPlan, grow: Executor) -> Forest:
    """Return ``trees`` with as many more as it takes to have ``size``."""
    if trees is None:
        return grow(plan, range(size))
    if size <= trees.n_trees:
        return trees
    grown = grow(plan, range(trees.n_trees, size))
    return Forest.concatenate([trees, grown], grown.voting)


def _grow_until_settled(
    draft: BaseForest, plan: FitPlan, kept: Forest | None, grow: Executor
) -> Forest:
    """Serve ``n_estimators="auto"``: add trees until more would barely lower the OOB error."""
    trees, counted = _grow_to(FEWEST_TREES, kept, plan, grow), 0
    errors = (OOBErrors if draft._has_squared_error else RiskNoise)(plan.rows(trees))
    while counted < trees.n_trees:
        new, counted = trees.select(range(counted, trees.n_trees)), trees.n_trees
        list(errors.add(new, [new.n_trees]))
        # An early estimate is rough, so it is checked again before the forest has grown far.
        trees = _grow_to(min(errors.trees_needed(), 4 * counted), trees, plan, grow)
    if flaw := lopsidedness(plan.rows(trees)):
        warn(f'n_estimators="auto" could judge only a part of the table. {flaw}')
    return trees


def _check_sampling(forest: BaseForest, has_groups: bool) -> None:
    """Refuse what needs a bootstrap, if there is none."""
    if forest.bootstrap:
        return
    if forest.max_samples is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
            "`bootstrap=True` or set `max_sample=None`."
        )
    if forest.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True")
    if forest.n_estimators == "auto":
        raise ValueError('n_estimators="auto" needs out-of-bag rows, and so bootstrap=True.')
    if (sampling := forest._recipe().sampling) != "uniform" or has_groups:
        asked = "groups" if has_groups else f'sampling="{sampling}"'
        raise ValueError(f"With bootstrap=False no rows are drawn, so {asked} cannot apply.")


def _keep_trees(draft: BaseForest, earlier: BaseForest) -> None:
    """Start a warm start's draft with the earlier trees, if they suit its targets."""
    if draft.n_estimators != "auto" and draft.n_estimators < len(earlier):
        raise ValueError(
            f"n_estimators={draft.n_estimators} must be larger or equal to "
            f"len(estimators_)={len(earlier)} when warm_start==True"
        )
    if draft.n_outputs_ != earlier.n_outputs_:
        raise ValueError(
            f"warm_start needs the {earlier.n_outputs_} outputs that the existing trees "
            f"were fitted on, but y has {draft.n_outputs_}."
        )
    if draft._target_unit != earlier._target_unit:
        raise ValueError(
            "warm_start needs times as the existing trees had them: numbers or durations."
        )
    for old, new in zip(earlier._classes() or [], draft._classes() or [], strict=True):
        if old.tolist() != new.tolist():
            raise ValueError(
                f"warm_start needs the classes that the existing trees were fitted on, {old}, "
                f"but y has {new}."
            )
    draft._forest = on_extended_schema(earlier._fitted(), earlier._schema, draft._schema)
    draft._settings, draft._bags = earlier._settings, earlier._bags
