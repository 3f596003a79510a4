"""Pickles and copies of estimators."""

import copy
import pickle
import pickletools

import pytest
from numpy.testing import assert_array_equal

from estimators import ALL, fitted, output
from quickwood import RandomForestClassifier


@pytest.mark.parametrize("cls", ALL)
def test_pickles_and_copies_are_the_same_model(cls):
    model, rows, _ = fitted(cls)
    for same in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model):
        assert_array_equal(output(same, rows), output(model, rows))
    assert vars(pickle.loads(pickle.dumps(cls()))) == vars(cls())


def test_a_pickle_names_only_the_public_class_and_holds_no_members():
    model = fitted(RandomForestClassifier)[0]
    data = pickle.dumps(model)
    assert model[0].tree_.node_count > 1
    assert pickle.dumps(model) == data
    names = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {name for name in names if name.startswith(("quickwood", "sklearn"))} == {"quickwood"}


def test_pickles_of_other_releases():
    model, rows, _ = fitted(RandomForestClassifier)
    state, blank = model.__getstate__(), object.__new__(RandomForestClassifier)
    with pytest.raises(ValueError, match="newer quickwood"):
        blank.__setstate__(state | {"_format": state["_format"] + 1})
    del state["voting"]
    blank.__setstate__(state)
    assert blank.voting == "soft"
    assert_array_equal(blank.predict(rows), model.predict(rows))
