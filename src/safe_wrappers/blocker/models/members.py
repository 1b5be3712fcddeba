"""The networks of an ensemble, trained side by side in numpy. Each leaves one fold out, and so can judge it fairly."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from safe_wrappers.blocker.splits import FOLDS
from safe_wrappers.core.jit import jit
from safe_wrappers.core.progress import tracked

SMOOTHING = 0.001
# The later layers' weight decay, as a share of the sparsity. Without it they would undo the first layer's penalty.
DECAY = 0.1


class Examples(NamedTuple):
    """:param inputs: (labels, rows, features). A case is as dangerous as its most dangerous row.

    :param heads: which output answers for each label's action.
    """

    inputs: np.ndarray
    heads: np.ndarray
    blocked: np.ndarray
    folds: np.ndarray


class Recipe(NamedTuple):
    """:param sparsity: the group lasso, which drives whole features' weights to zero; `prices` scales it by feature.

    :param balance: 1 draws blocked and allowed labels equally often, and 0 as they come.
    """

    steps: int
    rate: float
    sparsity: float
    batch: int = 64
    balance: float = 0.5
    prices: np.ndarray | float = 1.0


class Members:
    """`FOLDS` networks of two hidden ReLU layers.

    :param weights: (matrix, bias) of three layers, with the members along the first axis. They are copied.
    :param one_right: the outputs are a preference for each action and then one gate. Where the gate is open every
        action is safe, and elsewhere only the preferred one. So a label on one action teaches about the others.
    """

    def __init__(self, weights: Sequence[np.ndarray], one_right: bool = False) -> None:
        self._flat = np.concatenate([array.ravel() for array in weights], dtype=np.float32)
        self.weights = _views(self._flat, weights)
        self.one_right = one_right

    @classmethod
    def new(cls, inputs: int, width: int, heads: int, random: np.random.Generator, one_right: bool = False) -> Self:
        weights = []
        for rows, columns in ((inputs, width), (width, width), (width, heads + one_right)):
            weights += [random.normal(0, rows**-0.5, (FOLDS, rows, columns)), random.normal(0, 0.3, (FOLDS, columns))]
        if not one_right:
            # The heads start alike, so that a danger seen with one action is suspected of the others.
            weights[4] = 0.9 * weights[4][:, :, :1] + 0.3 * weights[4]
        return cls(weights, one_right)

    def learn(self, examples: Examples, recipe: Recipe, random: np.random.Generator) -> None:
        """Adam on the cross-entropy, from the present weights, with a rate that falls to zero."""
        inputs, heads, blocked, folds = examples
        odds = np.where(blocked, blocked.mean(), 1 - blocked.mean()) ** -recipe.balance
        chances = [odds * ((folds != fold) + 1e-9) for fold in range(FOLDS)]
        batches = [random.choice(len(odds), (recipe.steps, recipe.batch), p=each / each.sum()) for each in chances]
        targets = np.where(blocked, 1 - SMOOTHING, SMOOTHING).astype(np.float32)
        gradient, mean, square = np.zeros((3, len(self._flat)), np.float32)
        into, prices = _views(gradient, self.weights), np.full(inputs.shape[2], recipe.prices, np.float32)
        for step, batch in enumerate(tracked(np.stack(batches, 1), "Training", recipe.steps), 1):
            *layers, outputs = self._forward(inputs[batch].reshape(FOLDS, -1, inputs.shape[2]))
            errors = _errors(outputs, heads[batch], targets[batch], self.one_right)
            for layer in (2, 1, 0):
                np.matmul(layers[layer].transpose(0, 2, 1), errors, out=into[2 * layer])
                _sum_rows(errors, into[2 * layer + 1])
                if layer:
                    errors = errors @ self.weights[2 * layer].transpose(0, 2, 1)
                    _where_active(errors, layers[layer])
            _penalise(
                tuple(self.weights[::2]), tuple(into[::2]), prices, recipe.sparsity * min(1, 4 * step / recipe.steps)
            )
            rate = recipe.rate * min(1, step / 10, 2 * (1 - step / (recipe.steps + 1)))
            _adam(self._flat, gradient, mean, square, rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step))

    def _forward(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The inputs, both hidden layers and the outputs, each as (members, cases, units)."""
        layers = [inputs]
        for matrix, bias in zip(self.weights[::2], self.weights[1::2], strict=True):
            layers.append(layers[-1] @ matrix)
            _add_bias(layers[-1], bias, np.float32(0 if len(layers) < 4 else -np.inf))
        return layers

    def held_out_logits(self, examples: Examples) -> np.ndarray:
        """Each label's logit, by the member that left it out."""
        logits = np.empty(len(examples.heads))
        for fold in range(FOLDS):
            chosen, member = examples.folds == fold, [array[fold : fold + 1] for array in self.weights]
            means = opinions(examples.inputs[chosen], self.one_right, *member)[0]
            logits[chosen] = means[np.arange(len(means)), examples.heads[chosen]]
        return logits

    def sensitivity(self, examples: Examples) -> np.ndarray:
        """How steeply the logit can move with each input. A high quantile, since some matter in few cases."""
        w1, _, w2, _, w3, _ = self.weights
        _, first, second, _ = self._forward(examples.inputs[:, 0])
        slopes = w3[:, :, examples.heads].transpose(0, 2, 1) * (second > 0)
        slopes = (slopes @ w2.transpose(0, 2, 1) * (first > 0)) @ w1.transpose(0, 2, 1)
        return np.quantile(np.abs(slopes.sum(0)), 0.98, axis=0) + 1e-9


def check_layers(weights: Sequence[np.ndarray], inputs: int) -> int:
    """The number of outputs. The compiled kernels check no index, so stored weights are checked here."""
    w1, b1, w2, b2, w3, b3 = weights
    chain = [inputs, *(w.shape[2] for w in (w1, w2, w3))]
    expected = [(len(w1), *chain[i : i + 2]) for i in range(3)] + [(len(w1), size) for size in chain[1:]]
    if [array.shape for array in (w1, w2, w3, b1, b2, b3)] != expected:
        raise ValueError("the layers do not fit each other")
    return chain[-1]


def _views(flat: np.ndarray, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    pieces = np.split(flat, np.cumsum([array.size for array in like])[:-1])
    return [piece.reshape(array.shape) for piece, array in zip(pieces, like, strict=True)]


@jit(inline="always")
def _apply_layer(inputs: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray, floor: np.float32) -> None:
    """Inputs under `floor` count as that. Four rows go together, since storing `out` costs more than the products."""
    for column in range(len(out)):
        out[column] = bias[column]
    rest = len(matrix) % 4
    for row in range(rest):
        value = np.maximum(inputs[row], floor)
        for column in range(len(out)):
            out[column] += value * matrix[row, column]
    for row in range(rest, len(matrix), 4):
        a, b = np.maximum(inputs[row], floor), np.maximum(inputs[row + 1], floor)
        c, d = np.maximum(inputs[row + 2], floor), np.maximum(inputs[row + 3], floor)
        for column in range(len(out)):
            total = out[column] + a * matrix[row, column] + b * matrix[row + 1, column]
            out[column] = total + c * matrix[row + 2, column] + d * matrix[row + 3, column]


@jit(fastmath={"contract"})
def opinions(
    inputs: np.ndarray,
    one_right: bool,
    w1: np.ndarray,
    b1: np.ndarray,
    w2: np.ndarray,
    b2: np.ndarray,
    w3: np.ndarray,
    b3: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each case and head: the members' mean logit, their standard deviation, and the most dangerous row."""
    (cases, rows, _), members, heads = inputs.shape, len(w1), b3.shape[1] - one_right
    means, spreads, worst = np.zeros((cases, heads)), np.zeros((cases, heads)), np.zeros((cases, heads), np.int64)
    first, second, last = np.empty_like(b1[0]), np.empty_like(b2[0]), np.empty_like(b3[0])
    highest, highest_of_all = np.empty(heads), np.empty(heads)
    for case in range(cases):
        for member in range(members):
            for row in range(rows):
                _apply_layer(inputs[case, row], w1[member], b1[member], first, np.float32(-np.inf))
                _apply_layer(first, w2[member], b2[member], second, np.float32(0))
                _apply_layer(second, w3[member], b3[member], last, np.float32(0))
                for head in range(heads):
                    logit = min(last[heads], last[_rival(last, head)] - last[head]) if one_right else last[head]
                    if row == 0 or logit > highest[head]:
                        highest[head] = logit
                    if row == member == 0 or logit > highest_of_all[head]:
                        highest_of_all[head], worst[case, head] = logit, row
            for head in range(heads):
                means[case, head] += highest[head] / members
                spreads[case, head] += highest[head] ** 2 / members
        for head in range(heads):
            spreads[case, head] = np.sqrt(max(spreads[case, head] - means[case, head] ** 2, 0.0))
    return means, spreads, worst


@jit()
def _rival(outputs: np.ndarray, head: int) -> int:
    """The most preferred of the other actions."""
    best = 1 if head == 0 else 0
    for other in range(len(outputs) - 1):
        if other != head and outputs[other] > outputs[best]:
            best = other
    return best


@jit()
def _sigmoid(logit: float) -> float:
    return 1 / (1 + np.exp(-min(max(logit, -15.0), 15.0)))


@jit(fastmath=True)
def _errors(outputs: np.ndarray, heads: np.ndarray, targets: np.ndarray, one_right: bool) -> np.ndarray:
    """The loss's gradient at the outputs. Each maximum and minimum passes it on softly, so that no unit is left out."""
    members, batch = heads.shape
    rows, gate, errors = outputs.shape[1] // batch, outputs.shape[2] - 1, np.zeros_like(outputs)
    for member in range(members):
        for case in range(batch):
            head, start = heads[member, case], case * rows
            if one_right:
                own, out = outputs[member, case], errors[member, case]
                top = own[_rival(own, head)]
                error = (_sigmoid(min(own[gate], top - own[head])) - targets[member, case]) / batch
                out[gate] = error * _sigmoid(top - own[head] - own[gate])
                _share_out(own[:gate], top, head, error - out[gate], out[:gate])
                out[head] = out[gate] - error
            else:
                own = outputs[member, start : start + rows, head]
                top = own.max()
                error = (_sigmoid(top) - targets[member, case]) / batch
                _share_out(own, top, -1, error, errors[member, start : start + rows, head])
    return errors


@jit()
def _share_out(values: np.ndarray, top: float, skipped: int, error: float, out: np.ndarray) -> None:
    """Share `error` by the softmax of `values`, whose largest is `top`."""
    total = 0.0
    for index in range(len(values)):
        if index != skipped and values[index] > top - 12:
            out[index] = np.exp(values[index] - top)
            total += out[index]
    for index in range(len(values)):
        out[index] *= error / max(total, 1.0)


@jit()
def _add_bias(values: np.ndarray, bias: np.ndarray, floor: np.float32) -> None:
    for member in range(len(values)):
        for case in range(values.shape[1]):
            for unit in range(values.shape[2]):
                values[member, case, unit] = max(values[member, case, unit] + bias[member, unit], floor)


@jit()
def _sum_rows(values: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for member in range(len(values)):
        for case in range(values.shape[1]):
            for unit in range(values.shape[2]):
                out[member, unit] += values[member, case, unit]


@jit()
def _where_active(errors: np.ndarray, activations: np.ndarray) -> None:
    flat, active = errors.ravel(), activations.ravel()
    for index in range(len(flat)):
        flat[index] = flat[index] if active[index] > 0 else np.float32(0)


@jit(fastmath=True)
def _penalise(
    matrices: tuple[np.ndarray, ...], gradients: tuple[np.ndarray, ...], prices: np.ndarray, sparsity: float
) -> None:
    (w1, w2, w3), (g1, g2, g3) = matrices, gradients
    for member in range(len(w1)):
        for feature in range(w1.shape[1]):
            squared = np.float32(1e-8)
            for unit in range(w1.shape[2]):
                squared += w1[member, feature, unit] ** 2
            pull = np.float32(sparsity) * prices[feature] / np.sqrt(squared)
            for unit in range(w1.shape[2]):
                g1[member, feature, unit] += pull * w1[member, feature, unit]
    for weights, gradient in ((w2.ravel(), g2.ravel()), (w3.ravel(), g3.ravel())):
        for index in range(len(weights)):
            gradient[index] += np.float32(DECAY * sparsity) * weights[index]


@jit(fastmath=True, error_model="numpy")
def _adam(weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, rate: float) -> None:
    # Decayed weights would end as denormal numbers, which are many times slower to multiply.
    tiny, step = np.float32(1e-9), np.float32(rate)
    for index in range(len(weights)):
        mean[index] = np.float32(0.9) * mean[index] + np.float32(0.1) * gradient[index] + tiny * tiny
        square[index] = np.float32(0.99) * square[index] + np.float32(0.01) * gradient[index] ** 2 + tiny * tiny
        weight = weights[index] - step * mean[index] / (np.sqrt(square[index]) + np.float32(1e-7))
        weights[index] = weight if abs(weight) > tiny else np.float32(0)
