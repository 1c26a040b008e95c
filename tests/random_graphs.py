"""Seeded random graphs over the IR, for comparing back ends."""

import numpy as np

from nnspec.ir import compositions as ops
from nnspec.ir.autodiff import gradient
from nnspec.ir.program import Program
from nnspec.ir.reductions import einsum, mean, total
from nnspec.ir.scalar import erf, relu, sigmoid, sqrt, tanh, where
from nnspec.ir.sources import iota, placeholder, row_source, state, store, uniform, variable
from nnspec.ir.types import Batch, DType
from nnspec.ir.views import concat, gather, reshape, split, transpose
from nnspec.ir.windows import Slide


class RandomGraph:
    def __init__(self, seed, batch=None, widths=(1, 2, 3, 5, 7, 8, 13, 16, 19, 32, 40)):
        self.rng = np.random.default_rng(seed)
        self.widths = widths
        self.batch = Batch(batch or self.pick(1, 2, 3, 4, 6, 8, 15, 17))
        self.weights = {}
        self.rows = placeholder("rows", (self.batch,))
        self.keys = placeholder("keys", (self.batch,))
        self.live = self.rows > -1
        self.data = {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def width(self):
        return self.pick(*self.widths)

    def weight(self, *shape):
        node = variable(f"w{len(self.weights)}", shape)
        self.weights[node] = self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        return node

    def source(self, values):
        self.data["x"] = values
        return gather(row_source("x", values.shape[1:], DType(values.dtype.name)), relu(self.rows))

    def window(self, x, pooling=False):
        slides, padding = [], []
        for length in x.shape[1:-1]:
            kernel = self.pick(1, 2, 3, 3, 3, 5)
            slide = Slide(kernel, self.pick(1, 1, 1, 2, 3), 1 if pooling else self.pick(1, 1, 1, 2))
            margin = self.pick(0, kernel // 2)
            fits = slide.span <= length + 2 * margin
            slides.append(slide if fits else Slide(1))
            padding.append((margin, margin) if fits else (0, 0))
        return slides, tuple(padding)

    def conv(self, x):
        slides, padding = self.window(x)
        groups = self.pick(1, 1, 1, x.features, 2 if x.features % 2 == 0 else 1)
        filters = self.width() if groups == 1 else groups * self.pick(1, 3)
        weight = self.weight(filters, x.features // groups, *(slide.kernel for slide in slides))
        return ops.convolve(x, weight, slides, padding, groups) + self.weight(filters)

    def deconv(self, x):
        slides = [Slide(self.pick(2, 3), self.pick(1, 2)) for _ in x.shape[1:-1]]
        return ops.deconvolve(x, self.weight(x.features, self.width(), *(slide.kernel for slide in slides)), slides)

    def pool(self, x):
        return self.pick(ops.max_pool, ops.sum_pool)(self.pick(relu(x), x), *self.window(x, pooling=True))

    def dense(self, x):
        units = self.width()
        return ops.linear(x, self.weight(units, x.features)) + self.weight(units)

    def activation(self, x):
        return self.pick(relu, tanh, sigmoid, ops.softplus, ops.softmax, lambda x: x * (1 + erf(x)))(x)

    def batchnorm(self, x):
        centre, variance, _ = ops.batch_moments(x, self.live)
        return (x - centre) * (self.weight(x.features) / sqrt(variance + 0.1)) + self.weight(x.features)

    def layernorm(self, x):
        centre, variance = ops.moments(x)
        return (x - centre) * (1 / sqrt(variance + 0.1)) * self.weight(x.features)

    def dropout(self, x):
        return where(uniform(self.keys, x.shape, str(len(self.weights))) < 0.3, 0, x * 1.4)

    def branches(self, x):
        other = ops.linear(tanh(x), self.weight(x.features, x.features))
        return self.pick(x + other, concat([x, other]))

    def recurrence(self, x):
        units, reverse = self.width(), self.pick(False, True)
        projected = ops.linear(x, self.weight(3 * units, x.features))
        h, c = (state((*x.shape[:2], units), reverse) for _ in range(2))
        forget, candidate, out = split(projected + ops.linear(h, self.weight(3 * units, units)), 3)
        return store(h, sigmoid(out) * tanh(store(c, sigmoid(forget) * c + tanh(candidate))))

    def attention(self, x):
        heads, length = self.pick(1, 2, 3), x.shape[1]
        projected = ops.linear(x, self.weight(3 * heads * self.pick(2, 8, 11), x.features))
        q, k, v = (ops.split_features(part, heads) for part in split(projected, 3))
        scores = where(iota(1, length) > iota(length, 1), -np.inf, einsum("nthd,nshd->nhts", q, k) * 0.3)
        return ops.merge_features(einsum("nhts,nshd->nthd", ops.softmax(scores), v))

    def layers(self, x, choices):
        for _ in range(self.rng.integers(1, 5)):
            x = self.pick(*choices, self.activation, self.batchnorm, self.layernorm, self.dropout, self.branches)(x)
        return x

    def logits(self):
        rng, kind = self.rng, self.pick("image", "image", "sequence", "ids", "vector")
        if kind == "image":
            shape = (20, self.width(), self.pick(5, 8, 13), self.pick(4, 9, 12))
            pixels = self.pick(rng.integers(256, size=shape).astype("uint8"), rng.uniform(0, 256, shape).astype("f4"))
            x = self.conv(transpose(self.source(pixels), 0, 2, 3, 1) / 100 - 1)
            x = self.layers(x, [self.conv, self.conv, self.conv, self.pool, self.pool, self.deconv])
            x = self.pick(mean(x, (1, 2)), reshape(transpose(x, 0, 3, 1, 2), (self.batch, x.size // self.batch)))
        elif kind == "vector":
            x = self.source(rng.normal(size=(20, self.width())).astype("f4"))
        else:
            length = self.pick(1, 2, 7, 12)
            if kind == "ids":
                x = gather(self.weight(5, self.width()), self.source(rng.integers(5, size=(20, length)).astype("f4")))
            else:
                x = self.source(rng.normal(size=(20, length, self.width())).astype("f4"))
            x = self.layers(x, [self.recurrence, self.recurrence, self.attention, self.conv, self.pool, self.dense])
        return self.dense(self.layers(x, [self.dense]))

    def training(self):
        """Steps of SGD with momentum."""
        logits = self.logits()
        losses = (logits - iota(logits.features) / logits.features) ** 2
        loss = mean(where(ops.along_batch(self.live, losses), losses, 0))
        updates = {}
        for weight in self.weights:
            momentum = variable(f"{weight.op.name}.momentum", weight.shape)
            updates[momentum] = momentum * 0.9 + gradient(loss, weight)
            updates[weight] = weight - updates[momentum] * placeholder("lr", ())
        return Program({"loss": loss, "logits": logits, "count": total(self.live)}, updates)

    def arrays(self, steps):
        rows = self.rng.integers(20, size=(steps, self.batch)).astype("f4")
        rows[-1, 1 + self.batch // 2 :] = -1
        keys = self.rng.integers(2**24, size=rows.shape).astype("f4")
        return self.data | {"rows": rows, "keys": keys, "lr": np.full(steps, 0.001, "f4")}

    def loaded(self, backend):
        for weight, value in self.weights.items():
            backend.write(weight.op.name, value.astype("f4"))
        return backend


def assert_close(actual, expected, tolerance=2e-4, name=""):
    """Relative to the largest value, since that sets the size of a sum's rounding."""
    scale = max(np.abs(expected).max(), 1e-2)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)
