"""Completes a public estimator's class with a constructor, a docstring and an address."""

import inspect
import re
import textwrap
from dataclasses import Field, field, make_dataclass
from typing import TypeVar, dataclass_transform, get_args

from quickwood._base.reader import TableReader

_Estimator = TypeVar("_Estimator", bound=type[TableReader])

# The numpydoc sections that follow Parameters and Attributes.
_CLOSING_SECTION = re.compile(r"^(?:See Also|Notes|References|Examples)\n-+$", re.MULTILINE)

_PARAMETER_DOCS = {
    "n_estimators": """int or "auto"
How many trees to grow, up to a million. Classifiers and regressors also take ``"auto"``: from 50 to
2000 trees, until endless trees would lower the squared or Brier error by less than 0.5%.""",
    "splitter": """{"best", "random"}
On each drawn feature, search every cut, or try one uniformly random threshold.""",
    "max_depth": "int or None\nThe depth at which nodes become leaves. The root has depth 0.",
    "min_samples_split": """int or float
The fewest distinct rows that a node needs to be split. A float is a share of the rows of X.""",
    "min_samples_leaf": """int or float
The fewest distinct rows in a leaf. A float is a share of the rows of X.""",
    "min_weight_fraction_leaf": "float\nThe least share of a tree's total weight in a leaf.",
    "max_features": """{"sqrt", "log2"}, int, float or None
How many features each node draws: a function of their number, a count, a share, or all.""",
    "max_leaf_nodes": "int or None\nIf set, the best splits come first, up to this many leaves.",
    "min_impurity_decrease": """float
The least fall in impurity, times the node's share of the tree's weight, that earns a split.""",
    "bootstrap": "bool\nWhether each tree trains on rows drawn with replacement, or on all rows.",
    "oob_score": """bool, str or callable
Whether to predict each row by the trees that did not draw it, and score that by accuracy or R2.
A scikit-learn scorer, or its name such as ``"roc_auc"``, replaces the score. So does a
``metric(y_true, y_pred)``, which as in scikit-learn gets no probabilities: ``y_true`` is a float
array of rows by outputs, and classes are their positions in ``classes_``. Scores take
``sample_weight`` if they can. Rows of weight 0 or without a prediction are left out.""",
    "n_jobs": """int or None
Threads. -1 is every core that the process may use, -2 all but one, and so on. None is -1, unless
``joblib.parallel_config`` sets it. ``threadpool_limits`` caps it. Results do not depend on it.""",
    "random_state": """int, RandomState or None
The source of every random draw. None is NumPy's global state.""",
    "verbose": "int\nIf positive, ``fit`` shows a progress bar.",
    "warm_start": "bool\nWhether ``fit`` keeps the trees and adds more, up to ``n_estimators``.",
    "ccp_alpha": "float\nThe price of a leaf in cost-complexity pruning; 0 prunes nothing.",
    "max_samples": """int, float or None
Draws per tree under ``bootstrap``: a count, a share of the rows (or of their total weight if
that is greater), or as many as there are rows. Rows are drawn in proportion to their weight.
The limit is 100 draws a row, or ten million if that is more.""",
    "monotonic_cst": """array-like, dict or None
Per feature, 1 or -1 if the prediction must never fall or never rise with it, else 0. A dict gives
them by name. Needs one output. With two classes it binds the probability of ``classes_[1]``;
more are refused.""",
    "categorical_features": """{"from_dtype"}, array-like or None
The columns that are categories: those of a categorical type or of text other than numerals and
ISO dates; or as given by names, positions or a mask; or none. They may have any number of
levels.""",
    "handle_unknown": """{"auto", "ignore", "error"}
What a level that was not seen at fit draws: nothing, or an error. ``"auto"`` warns if all the
column's levels were frequent, so that a new one is likely a mistake.""",
}


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def public_estimator(cls: _Estimator) -> _Estimator:
    """Write the constructor, and the docstring's Parameters and Attributes sections.

    They come from the parameters that the class and its bases declare, and from their
    ``_parameter_docs`` and ``_attribute_docs``. A fitted property's entry is the first line of its
    docstring, as "type: meaning". They go before the class's own Notes, References and Examples.
    The class also takes its public address, so that pickles do not depend on our file names.
    """
    cls.__module__ = "quickwood"
    declared = {
        name: get_args(hint)
        for base in reversed(cls.__mro__)
        for name, hint in inspect.get_annotations(base).items()
        # Only an `Annotated` type has `__metadata__`.
        if hasattr(hint, "__metadata__") and name not in cls._fixed
    }
    # A class's own entries come first in the order, and replace the usual ones.
    own = _inherited(cls, "_parameter_docs")
    docs = own | _PARAMETER_DOCS | own
    fields = []
    for name in sorted(declared, key=list(docs).index):
        if not isinstance(default := getattr(cls, name), Field):
            default = field(default=default, kw_only=True)
        fields.append((name, declared[name][0], default))
    # The class must not become a dataclass itself: Dask would rebuild it without its trees.
    template = make_dataclass(cls.__name__, fields, repr=False, eq=False)
    cls.__init__ = vars(template)["__init__"]  # type: ignore[method-assign]
    # The docstring has the types in words. In the signature they would fill a screen.
    cls.__init__.__annotations__ = {}
    cls._rules = {name: rule for name, (_, rule) in declared.items()}
    if cls.__doc__ is None:  # python -OO
        return cls
    written = inspect.cleandoc(cls.__doc__)
    closing = _CLOSING_SECTION.search(written)
    cut = closing.start() if closing else len(written)
    lines = [written[:cut].rstrip(), "", "Parameters", "-" * 10]
    for name, parameter in inspect.signature(cls).parameters.items():
        lines.append(_entry(name, docs[name], f", default={parameter.default!r}"))
    lines += ["", "Attributes", "-" * 10]
    lines += [_entry(*item) for item in _inherited(cls, "_attribute_docs").items()]
    for name, member in inspect.getmembers_static(cls, lambda found: isinstance(found, property)):
        if name.endswith("_") and not name.startswith("_"):
            lines.append(_entry(name, member.__doc__.splitlines()[0].replace(": ", "\n", 1)))
    cls.__doc__ = "\n".join([*lines, "", written[cut:]]).rstrip()
    return cls


def _inherited(cls: type, table: str) -> dict[str, str]:
    """Join the dicts of this name in a class and its bases."""
    return dict(
        item for base in reversed(cls.__mro__) for item in vars(base).get(table, {}).items()
    )


def _entry(name: str, text: str, default: str = "") -> str:
    kind, _, meaning = text.partition("\n")
    return f"{name} : {kind}{default}\n{textwrap.indent(meaning, '    ')}"
