"""Dropout and random tensors. They draw from the plan's own streams, so that every layout gets the same elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

import shardwise as sw

from ..errors import require
from ..table import Call, rule
from ..values import Number, Operand, Shape, Value, binary, make_full


def _draw(distribution: str, call: Call, *_: Any) -> Value:
    return call.full(0).apply(sw.RandomAttrs(distribution))


def _draw_finely(call: Call, dims: Sequence[int], dtype: torch.dtype = torch.float32) -> Value:
    """Uniform values, in a type that can tell small probabilities apart."""
    return make_full(call.builder, Shape(tuple(dims), dtype), 0).apply(sw.RandomAttrs("uniform"))


rule("rand rand.generator rand_like")(functools.partial(_draw, "uniform"))
rule("randn randn.generator randn_like")(functools.partial(_draw, "normal"))


@rule("uniform")
def _uniform(call: Call, x: Value, low: float, high: float) -> Value:
    return _draw("uniform", call) * (high - low) + low


@rule("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor normal.float_float")
def _normal(call: Call, mean: Operand, deviation: Operand, *_: Any) -> Value:
    return (_draw("normal", call) * call.tensor(deviation) + call.tensor(mean)).detach()


@rule("normal_functional")
def _normal_like(call: Call, x: Value, mean: Number, deviation: Number) -> Value:
    return _normal(call, mean, deviation)


@rule("bernoulli bernoulli.p bernoulli.Tensor")
def _bernoulli(call: Call, x: Value, probability: Operand | None = None) -> Value:
    probability = x if probability is None else probability
    return binary(
        "less",
        _draw_finely(call, call.dims),
        probability.to(torch.float32) if isinstance(probability, Value) else probability,
    )


@rule("randint.low randint.low_generator")
def _integers(call: Call, low: int, high: int, dims: Any) -> Value:
    # A draw has 24 bits, so in a wider range some values would be noticeably likelier, or never come.
    require(high - low <= 1 << 16)
    return (_draw_finely(call, call.dims, torch.float64) * (high - low)).to(torch.int64) + low


@rule("randint randint.generator")
def _integers_from_zero(call: Call, high: int, dims: Any) -> Value:
    return _integers(call, 0, high, dims)


@rule("randperm randperm.generator")
def _permutation(call: Call, count: int) -> Value:
    return _draw_finely(call, call.dims, torch.float64).apply_all(sw.SortAttrs(0))[1]


@rule("dropout")
def _dropout(call: Call, x: Value, rate: float, training: bool) -> Value:
    if not training or rate == 0:
        return x
    return x * 0 if rate == 1 else x.apply_unmerged(sw.DropoutAttrs(rate))


@rule("feature_dropout")
def _drop_channels(call: Call, x: Value, rate: float, training: bool) -> Value:
    return x * _dropout(call, x.full(1, (*x.dims[:2], *[1] * (x.rank - 2))), rate, True) if training and rate else x


@rule("native_dropout")
def _dropout_with_mask(call: Call, x: Value, rate: float, training: bool | None) -> list[Value]:
    factors = _dropout(call, x.full(1, x.dims), rate, training is not False)
    return [x * factors, factors]
