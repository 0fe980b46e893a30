"""The training loop, compiled whole by XLA.

Keras's own `fit` spends far longer between the steps of so small a network than in them. Here
many epochs, their validation and early stopping run in one call. The rows sit in a table of fixed
capacity, and the loops' lengths and the hyperparameters are arguments, so one compilation serves
every fit with the same layers, loss and batch size.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .backend import building, tf
from .layers import template
from .losses import Targets
from .network import Architecture

Loss = Callable[[Any, Targets, Any], Any]

EPOCHS_PER_CALL = 128
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
_CLIP_NORM = 10.0


class Plan(NamedTuple):
    """What stays fixed while one network trains."""

    table: Any
    """A row for each subject: its `Targets`, then its inputs."""
    order: Any
    """Rows of the table: first those to train on, then those held out."""
    training_rows: Any
    validation_rows: Any
    settings: Any
    learning_rate: Any
    decay: Any
    averaging: Any
    """The share of the running average of the weights that each step replaces."""
    patience: Any


class Adam(NamedTuple):
    """The trainable weights as one vector, and what each step carries to the next."""

    weights: Any
    mean: Any
    square: Any
    average: Any
    steps: Any
    state: Any


class Best(NamedTuple):
    weights: Any
    state: Any
    loss: Any
    epoch: Any


class Loop:
    """The loop of one architecture, loss and batch size."""

    def __init__(self, architecture: Architecture, loss: Loss, batch_size: int) -> None:
        self.model, self._loss, self._batch_size = template(architecture), loss, batch_size
        self._variables = self.model.trainable_variables
        self._compiled: dict[int, Any] = {}

    def capacity_for(self, rows: int) -> int:
        """The size of a table that is compiled already, or else of one with room to spare."""
        with building():
            ample = max(4096, 1 << math.ceil(math.log2(1.25 * rows)))
            return min(
                (size for size in self._compiled if rows <= size <= 4 * ample), default=ample
            )

    def run(self, plan: Plan, *arguments: Any) -> Any:
        """Train for some epochs. The arguments and the result are those of `_epochs`."""
        capacity = len(plan.order)
        with building():
            if capacity not in self._compiled:
                function = tf.function(self._epochs, jit_compile=True, autograph=False)
                self._compiled[capacity] = function.get_concrete_function(plan, *arguments)
        return self._compiled[capacity](plan, *arguments)

    def unflatten(self, weights: Any) -> list[Any]:
        shapes = [variable.shape for variable in self._variables]
        parts = tf.split(weights, [math.prod(shape) for shape in shapes])
        return [tf.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]

    def _epochs(self, plan: Plan, adam: Adam, best: Best, first: Any, last: Any, walks: Any) -> Any:
        """Run from epoch `first` until `last`, or until patience runs out.

        Each epoch walks through the shuffled rows from a start and with a stride that `walks`
        gives. The result holds the next epoch, and each epoch's training and validation loss.
        """

        def continues(epoch: Any, adam: Adam, best: Best, history: Any) -> Any:
            return (epoch < last) & (epoch - best.epoch < plan.patience)

        def one_epoch(epoch: Any, adam: Adam, best: Best, history: Any) -> Any:
            # With walks[...], XLA would make `first` a constant, and compile for each value.
            start, stride = tf.unstack(tf.gather(walks, epoch - first))

            def step(done: Any, adam: Adam, total: Any) -> Any:
                batch = self._batch(plan, 0, plan.training_rows, done, start, stride)
                adam, value = self._step(plan, adam, *batch)
                return done + self._batch_size, adam, total + value

            _, adam, total = tf.while_loop(
                lambda done, *_: done < plan.training_rows,
                step,
                (tf.constant(0, tf.int64), adam, 0.0),
            )
            training = total / tf.cast(plan.training_rows, tf.float32)
            validation = self._validation_loss(plan, adam)
            better = (validation < best.loss) | (plan.validation_rows == 0)
            now = Best(adam.average, adam.state, validation, epoch + 1)
            best = tf.nest.map_structure(lambda new, old: tf.where(better, new, old), now, best)
            losses = [[training, validation]]
            history = tf.tensor_scatter_nd_update(history, [[epoch - first]], losses)
            return epoch + 1, adam, best, history

        return tf.while_loop(
            continues, one_epoch, (first, adam, best, tf.zeros((EPOCHS_PER_CALL, 2)))
        )

    def _batch(
        self, plan: Plan, first: Any, count: Any, done: Any, start: Any = 0, stride: Any = 1
    ) -> tuple[Any, Targets]:
        """The next rows of `order[first : first + count]`. Past the last, they have no weight."""
        positions = done + tf.range(self._batch_size, dtype=tf.int64)
        rows = tf.gather(plan.order, first + (start + positions * stride) % count)
        batch, fields = tf.gather(plan.table, rows), len(Targets._fields)
        targets = Targets(*tf.unstack(batch[:, :fields], axis=1))
        weight = tf.where(positions < count, targets.weight, 0.0)
        return batch[:, fields:], targets._replace(weight=weight)

    def _step(self, plan: Plan, adam: Adam, inputs: Any, targets: Targets) -> tuple[Adam, Any]:
        weights = self.unflatten(adam.weights)
        rows = tf.cast(tf.minimum(plan.training_rows, self._batch_size), tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            outputs, state, penalties = self.model.stateless_call(
                weights, adam.state, inputs, training=True, return_losses=True
            )
            value = self._loss(outputs, targets, plan.settings)
            objective = value / rows + sum(penalties)
        parts = tape.gradient(objective, weights, unconnected_gradients="zero")
        gradient = _flatten(
            [
                g + plan.decay * w if len(w.shape) > 1 else g
                for g, w in zip(parts, weights, strict=True)
            ]
        )
        # One extreme batch would otherwise inflate Adam's denominators for thousands of steps.
        gradient *= _CLIP_NORM / tf.maximum(tf.norm(gradient), _CLIP_NORM)
        steps = adam.steps + 1
        mean = _BETA_1 * adam.mean + (1 - _BETA_1) * gradient
        square = _BETA_2 * adam.square + (1 - _BETA_2) * gradient**2
        rate = plan.learning_rate * tf.sqrt(1 - _BETA_2**steps) / (1 - _BETA_1**steps)
        moved = self._constrained(adam.weights - rate * mean / (tf.sqrt(square) + _EPSILON))
        average = adam.average + tf.maximum(plan.averaging, 1 / steps) * (moved - adam.average)
        return Adam(moved, mean, square, average, steps, state), value

    def _constrained(self, weights: Any) -> Any:
        constraints = [variable.constraint for variable in self._variables]
        if not any(constraints):
            return weights
        pairs = zip(constraints, self.unflatten(weights), strict=True)
        return _flatten([constraint(part) if constraint else part for constraint, part in pairs])

    def _validation_loss(self, plan: Plan, adam: Adam) -> Any:
        weights = self.unflatten(adam.average)

        def add_batch(done: Any, total: Any) -> Any:
            inputs, targets = self._batch(plan, plan.training_rows, plan.validation_rows, done)
            outputs, _ = self.model.stateless_call(weights, adam.state, inputs, training=False)
            return done + self._batch_size, total + self._loss(outputs, targets, plan.settings)

        _, total = tf.while_loop(
            lambda done, _: done < plan.validation_rows, add_batch, (tf.constant(0, tf.int64), 0.0)
        )
        return total / tf.cast(tf.maximum(plan.validation_rows, 1), tf.float32)


@functools.lru_cache(maxsize=32)
def loop_for(architecture: Architecture, loss: Loss, batch_size: int) -> Loop:
    return Loop(architecture, loss, batch_size)


def _flatten(parts: list[Any]) -> Any:
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
