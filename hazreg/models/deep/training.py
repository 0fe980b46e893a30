"""Train the members of an ensemble: arrays in, plain arrays out."""

import itertools
import math
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.progress import progress_bar
from ...numerics.threads import Threads
from .backend import building, in_forked_process, tf
from .layers import build_model
from .loop import EPOCHS_PER_CALL, Adam, Best, Loop, Loss, Plan, loop_for
from .network import Architecture, Member, Weights
from .settings import Settings
from .training_set import TrainingSet, hold_out

_WIDEST = 1e4
"""Stands for an interval that starts at time 0, and so is infinitely wide in log time."""
_WORK_PER_CALL = 2e8
"""Rows times weights between chances to show progress and to stop on Ctrl-C."""


@dataclass(frozen=True, eq=False)
class Task:
    """What a model asks a network to learn."""

    architecture: Architecture
    rows: TrainingSet
    """With times on the scale that the loss expects. An entry of minus infinity is no entry."""
    loss: Loss
    loss_settings: tuple[float, ...]
    loss_unit: float
    """What the loss has been divided by, to keep it within single precision."""
    random_outputs: int
    """How many of the head's outputs start with random weights. The rest start at their bias."""
    start: FloatArray | Callable[[TrainingSet, IntArray], FloatArray]
    """The head's bias, then the constants. A function is given a member's training rows: a start
    that had seen the held-out rows would make them seem to fit worse as training went on."""


def train(
    task: Task, settings: Settings, n_jobs: int | None, progress: bool | None
) -> tuple[Member, ...]:
    if in_forked_process():
        return _train_in_new_process(task, settings, n_jobs, progress)
    # Columns of zeros, with weights of zero, let designs of similar width share a compilation.
    inputs = task.architecture.inputs
    width = inputs if task.architecture.user else 8 * max(math.ceil(inputs / 8), 1)
    total = settings.members * settings.epochs
    lock, stopped = threading.Lock(), threading.Event()
    with progress_bar(progress, "Training", total, "epoch") as advance, Threads(n_jobs) as threads:

        def report(epochs: int) -> None:
            if stopped.is_set():
                raise InterruptedError
            with lock:
                advance(epochs)

        def member(number: int) -> Member:
            with tf.device("CPU"):
                return _train_member(loop, table, task, settings, number, report)

        with building():
            loop = loop_for(
                replace(task.architecture, inputs=width), task.loss, settings.batch_size
            )
            table = _table(task.rows, loop.capacity_for(len(task.rows.weights)), width)
        try:
            return tuple(threads.map(member, range(settings.members)))
        finally:
            stopped.set()


def _train_in_new_process(*arguments: Any) -> tuple[Member, ...]:
    # A plain subprocess, since the workers of a multiprocessing pool may not start their own.
    command = [sys.executable, "-c", f"from {__name__} import _serve; _serve()"]
    done = subprocess.run(
        command, input=pickle.dumps(arguments), stdout=subprocess.PIPE, check=True
    )
    result = pickle.loads(done.stdout)
    if isinstance(result, HazregError):
        raise result
    return result


def _serve() -> None:
    try:
        pickle.dump(train(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except HazregError as error:
        pickle.dump(error, sys.stdout.buffer)


def _table(sample: TrainingSet, capacity: int, width: int) -> Any:
    outcome, (rows, columns) = sample.observed.y, sample.inputs.shape
    entry = np.full(rows, -np.inf) if outcome.entry is None else outcome.entry
    late = np.isfinite(entry)
    weight = sample.weights / sample.weights.mean()
    span = np.minimum(outcome.time - sample.observed.lower, _WIDEST)
    targets = (weight, sample.cause, outcome.time, np.where(late, entry, 0.0), late, span)
    table = np.zeros((capacity, len(targets) + width), np.float32)
    table[:rows, : len(targets)] = np.column_stack(targets)
    table[:rows, len(targets) : len(targets) + columns] = sample.inputs
    return tf.constant(table)


def _train_member(
    loop: Loop,
    table: Any,
    task: Task,
    settings: Settings,
    number: int,
    report: Callable[[int], None],
) -> Member:
    rng, shared_rng = (np.random.default_rng([settings.seed, n]) for n in (number + 1, 0))
    units, event = task.rows.units, task.rows.observed.y.event
    kept, held = np.arange(units.size), np.arange(0)
    if folds := hold_out(units, event, settings.validation, shared_rng, number):
        kept, held = folds.training(0).rows, folds.held_out(0).rows
    order = np.zeros(len(table), np.int32)
    order[: len(kept) + len(held)] = np.r_[rng.permutation(kept), rng.permutation(held)]
    plan = Plan(
        table,
        tf.constant(order),
        tf.constant(len(kept), tf.int64),
        tf.constant(len(held), tf.int64),
        tf.constant(task.loss_settings, tf.float32),
        tf.constant(settings.learning_rate, tf.float32),
        tf.constant(settings.l2 / task.rows.weights.sum() / task.loss_unit, tf.float32),
        tf.constant(1 / settings.averaging, tf.float32),
        tf.constant(settings.patience),
    )
    parameters, initial_state = _starting_weights(loop, task, kept, rng)
    flat = tf.constant(np.concatenate([part.ravel() for part in parameters]), tf.float32)
    zeros, state = tf.zeros_like(flat), [tf.constant(part) for part in initial_state]
    adam = Adam(flat, zeros, zeros, flat, tf.constant(0.0), state)
    best = Best(flat, state, tf.constant(np.inf), tf.constant(0))

    per_call = int(np.clip(_WORK_PER_CALL / len(kept) / max(len(flat), 500), 1, EPOCHS_PER_CALL))
    done, histories = 0, []
    while done < settings.epochs and done - int(best.epoch) < settings.patience:
        span = tf.constant(done), tf.constant(min(done + per_call, settings.epochs))
        walks = tf.constant(_walks(len(kept), rng))
        reached, adam, best, history = loop.run(plan, adam, best, *span, walks)
        histories.append(history.numpy()[: int(reached) - done])
        if not (np.isfinite(histories[-1]).all() and np.isfinite(best.weights.numpy()).all()):
            raise HazregError(
                f"The loss stopped being finite within {int(reached)} epochs, so there is no fit. "
                f"Try a learning_rate below {settings.learning_rate:g}."
            )
        report(int(reached) - done)
        done = int(reached)
    report(settings.epochs - done)

    trained = [part.numpy() for part in loop.unflatten(best.weights)]
    if task.architecture.user is None:
        trained[0] = trained[0][: task.architecture.inputs]
    final_state = tuple(part.numpy() for part in best.state) if task.architecture.user else ()
    training, validation = task.loss_unit * np.concatenate(histories).astype(float).T
    validation = validation if len(held) else np.empty(0)
    return Member(tuple(trained), final_state, int(best.epoch), training, validation)


def _starting_weights(
    loop: Loop, task: Task, kept: IntArray, rng: np.random.Generator
) -> tuple[Weights, Weights]:
    architecture = task.architecture
    if architecture.user is None:
        hidden = []
        for rows, units in itertools.pairwise((architecture.inputs, *architecture.hidden)):
            hidden += [_random_kernel(rows, units, rng), np.zeros(units)]
        features = (architecture.inputs, *architecture.hidden)[-1]
        # All that such a network holds besides is the random state of its dropout.
        seeds = loop.model.non_trainable_variables
        state = [rng.integers(2**30, size=seed.shape).astype(seed.dtype) for seed in seeds]
    else:
        model = build_model(architecture, int(rng.integers(2**62)))
        *hidden, head, _, _ = (variable.numpy() for variable in model.trainable_variables)
        features, state = len(head), [part.numpy() for part in model.non_trainable_variables]
    head = np.zeros((features, architecture.outputs))
    # Enough noise to tell equal experts apart. More would outlast early stopping, and rank badly.
    head[:, : task.random_outputs] = 0.1 * _random_kernel(features, task.random_outputs, rng)
    start = task.start(task.rows, kept) if callable(task.start) else task.start
    parameters = [*hidden, head, *np.split(start, [architecture.outputs])]
    if architecture.user is None:
        first = np.zeros(loop.model.trainable_variables[0].shape)
        first[: architecture.inputs] = parameters[0]
        parameters[0] = first
    return tuple(parameters), tuple(state)


def _random_kernel(rows: int, columns: int, rng: np.random.Generator) -> FloatArray:
    """The starting weights of PyTorch, in which the paper's networks were trained."""
    return rng.uniform(-1, 1, (rows, columns)) / math.sqrt(max(rows, 1))


def _walks(rows: int, rng: np.random.Generator) -> IntArray:
    """For each epoch, a start and a stride with which a walk modulo `rows` visits every row."""
    strides = rng.integers(1, rows + 1, EPOCHS_PER_CALL)
    while (shared := np.gcd(strides, rows) > 1).any():
        strides += shared
    return np.column_stack([rng.integers(rows, size=EPOCHS_PER_CALL), strides])
