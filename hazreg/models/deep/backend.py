"""TensorFlow and Keras, loaded quietly. Importing this module is what loads them."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...core.errors import HazregError, import_extra

_NEEDED_FOR = "Training a deep model, or building its Keras network,"


@contextmanager
def _without_native_logs() -> Iterator[None]:
    """TensorFlow's C++ writes some start-up notices before it reads any logging setting."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def _environment_defaults(**defaults: str) -> Iterator[None]:
    """Set the variables that the user has not, for as long as the libraries take to read them."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    """Keras takes the seed of every layer that has none from Python's generator."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


with (
    _environment_defaults(TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow"),
    _keeping_random_state(),
    _without_native_logs(),
):
    tf: Any = import_extra("tensorflow", "deep", _NEEDED_FOR)
    keras: Any = import_extra("keras", "deep", _NEEDED_FOR)
    with tf.device("CPU"):  # XLA announces its first compilation.
        tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.constant(0))

if keras.backend.backend() != "tensorflow":
    raise HazregError(
        f"The deep models need Keras on TensorFlow, but it runs on {keras.backend.backend()}. "
        "Set the environment variable KERAS_BACKEND=tensorflow before Keras is imported."
    )

_LOADED_IN = os.getpid()
_lock = threading.RLock()


def in_forked_process() -> bool:
    """A fork inherits TensorFlow's thread pools but not their threads, so any work would hang."""
    return os.getpid() != _LOADED_IN


@contextmanager
def building() -> Iterator[None]:
    """Make or trace layers one thread at a time: Keras draws names and seeds from global state."""
    if in_forked_process():
        raise HazregError(
            "TensorFlow cannot run Keras layers in a process that was forked after it loaded. "
            'Start workers with joblib, or with multiprocessing.get_context("spawn").'
        )
    with _lock, _keeping_random_state(), tf.device("CPU"):
        yield
