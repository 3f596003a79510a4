"""The files and pickles in `saved`, of each format, open and behave as they did when made."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from quickwood.core import Forest
from saved.make import FOLDER, STRANGE, behaviour, values

EXPECTED = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}


@pytest.mark.filterwarnings("ignore:Column .* of X", "ignore:X lies beyond")
@pytest.mark.parametrize("suffix", ["qw", "pickle"])
@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_model_behaves_as_it_did(name, suffix):
    path = FOLDER / f"{name}.{suffix}"
    model = quickwood.load(path) if suffix == "qw" else pickle.loads(path.read_bytes())
    found, expected = behaviour(name, model), dict(EXPECTED[name])
    # These are worked out afresh, with sums and logarithms that may differ between machines.
    for derived in expected.keys() & {
        "importances",
        "importances out of bag",
        "intervals",
        "curve",
        "blended",
    }:
        assert_allclose(found.pop(derived), expected.pop(derived), rtol=1e-9, atol=1e-12)
    assert found == expected


def test_every_estimator_has_a_saved_model():
    public = {name for name in quickwood.__all__ if hasattr(getattr(quickwood, name), "get_params")}
    assert {results["class"] for results in EXPECTED.values()} == public


def test_every_kind_of_encoding_has_a_saved_model():
    steps = Forest.load(FOLDER / "frame_regressor.qw").encoding
    assert {step["kind"] for step in steps} == {"cast", "shift", "stairs", "levels"}


def test_the_encoder_of_an_exported_pipeline():
    encoder, expected = pickle.loads((FOLDER / "encoder_2.pickle").read_bytes())
    assert_array_equal(encoder.transform(STRANGE), expected)


def test_every_form_of_value():
    model = quickwood.load(FOLDER / "values.qw")
    assert model.values == values()
    assert list(map(type, model.values)) == list(map(type, values()))
    assert model.random_state.normal() == np.random.RandomState(1).normal()
