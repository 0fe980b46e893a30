"""Users' own Keras networks."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
from deep_cases import FORMULA, simulate, true_log_risk
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError, deepsurv, dse, load
from hazreg.models.deep.backend import keras
from hazreg.models.deep.network import UserNetwork

DATA, layers = simulate(600), keras.layers


class Magnitude(layers.Layer):
    def call(self, inputs):
        return keras.ops.concatenate([inputs, keras.ops.abs(inputs)], axis=1)


def halved(x):
    return x / 2


def test_built_in_layers_train_and_leave_the_original_alone(tmp_path):
    inputs = keras.Input((3,))
    frozen = layers.Dense(3, trainable=False)(inputs)
    hidden = layers.Dense(8, "relu", kernel_constraint="non_neg", kernel_regularizer="l2")
    network = keras.Model(inputs, layers.BatchNormalization()(hidden(frozen + inputs)))
    before = network.get_weights()
    fit = dse(FORMULA, DATA, network=network, members=2, epochs=60, averaging=1, seed=0)

    for weight, old in zip(network.get_weights(), before, strict=True):
        assert_array_equal(weight, old)
    first, second = fit.members
    assert (first.parameters[0] >= 0).all()
    assert not np.allclose(first.parameters[0], second.parameters[0])
    assert_array_equal(first.state[0], before[0])
    assert first.state[2].any(), "the moving means were not updated"
    assert fit.architecture.user.objects == ()
    assert_array_equal(pickle.loads(pickle.dumps(fit)).risk(DATA), fit.risk())
    fit.save(tmp_path / "fit")
    assert_array_equal(load(tmp_path / "fit").risk(DATA), fit.risk())
    assert_array_equal(load(tmp_path / "fit").refit(DATA).risk(), fit.risk())
    gate = fit.keras_model(1)(fit.network_inputs().to_numpy())["gate"]
    assert_allclose(gate, fit.gate(member=1), atol=1e-5)


def test_a_users_own_layers_and_functions_fit_predict_and_pickle(tmp_path):
    network = keras.Sequential([Magnitude(), layers.Lambda(halved), layers.Dense(4, halved)])
    fit = deepsurv(FORMULA, DATA, network=network, scaling="standard", l2=0, members=1, seed=0)
    assert fit.risk().corr(true_log_risk(DATA)) > 0.97
    assert_array_equal(pickle.loads(pickle.dumps(fit)).risk(DATA), fit.risk())

    fit.save(tmp_path / "fit")
    functions = {"Magnitude": Magnitude, "halved": halved}
    assert_array_equal(load(tmp_path / "fit", functions=functions).risk(DATA), fit.risk())
    with pytest.raises(HazregError, match="your own 'Magnitude', 'halved'"):
        load(tmp_path / "fit").risk(DATA)

    without_code = dataclasses.replace(fit.architecture.user, objects=())
    stripped = dataclasses.replace(fit.architecture, user=without_code)
    with pytest.raises(HazregError, match="uses 'Magnitude', which cannot be rebuilt"):
        dataclasses.replace(fit, architecture=stripped).risk()


@pytest.mark.parametrize(
    ("module", "name"),
    [("keras.layers", "TFSMLayer"), ("keras.utils", "Progbar"), ("json", "loads")],
)
def test_only_built_in_layers_are_rebuilt(module, name):
    config = json.loads(keras.Sequential([layers.Dense(2)]).to_json())
    config["config"]["layers"][0].update(module=module, class_name=name)
    with pytest.raises(HazregError, match=f"uses '{name}'"):
        deepsurv(FORMULA, DATA, network=UserNetwork(json.dumps(config)))


@pytest.mark.parametrize(
    ("parts", "keywords", "message"),
    [
        (lambda: [keras.Input((5,)), layers.Dense(2)], {}, "table of 3 columns"),
        (lambda: [layers.Reshape((3, 1))], {}, "one output"),
        (lambda: [layers.Lambda(lambda x: x)], {}, "Python lambda"),
        (lambda: [layers.Dense(2)], {"hidden": (4,)}, "leave out hidden"),
    ],
)
def test_unsuitable_networks_are_refused(parts, keywords, message):
    with pytest.raises(HazregError, match=message):
        dse(FORMULA, DATA, network=keras.Sequential(parts()), **keywords)
