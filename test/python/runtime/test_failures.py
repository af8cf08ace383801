"""Mistakes end in an error on every rank, and not in a hang or a wrong gradient."""

import copy
import os

import pytest
import shardwise as sw
import shardwise.torch as swt
import torch
import torch.distributed as dist
import trained_models as models
from ranks import Ranks


def test_without_a_process_group():
    model, inputs = models.make(models.perceptron)
    with pytest.raises(sw.Error, match="no process group"):
        swt.parallelize(model, swt.plan(model, inputs, models.make_cluster(2)))


def check_wrong_plans():
    model, inputs = models.make(models.perceptron)
    plan = swt.plan(model, inputs, models.make_cluster())
    with pytest.raises(sw.Error, match="for 4 devices, but the process group has 2 ranks"):
        swt.parallelize(model, swt.plan(model, inputs, models.make_cluster(4)))
    with pytest.raises(sw.Error, match=r"another model: its weight net.0.weight is f64\[7, 6\]"):
        swt.parallelize(models.make(models.perceptron, width=8)[0], plan)
    with pytest.raises(swt.RankError if dist.get_rank() else TypeError, match="expected a Module and a Plan"):
        swt.parallelize(model, plan if dist.get_rank() else plan.to_json())
    with pytest.raises(swt.RankError, match="different plans"):
        swt.parallelize(
            model, swt.plan(model, inputs, models.make_cluster(), recipe={("data", "tensor")[dist.get_rank()]: 2})
        )
    other = copy.deepcopy(model)
    other.net[1] = torch.nn.Tanh()
    with pytest.raises(sw.Error, match="(?s)another model.*tanh"):
        swt.parallelize(other, plan).step(*inputs)
    models.assert_same_step(swt.parallelize(copy.deepcopy(model), plan), model, inputs)


def test_wrong_plans_leave_the_model_and_the_ranks_usable(ranks):
    ranks(2)(check_wrong_plans)


def check_early_optimizer():
    model, inputs = models.make(models.perceptron)
    for _ in range(2):
        optimizer = torch.optim.SGD(model.parameters())
        model = swt.parallelize(model, swt.plan(model, inputs, models.make_cluster()))
        model.step(*inputs)
        with pytest.raises(sw.Error, match="make the optimiser afterwards"):
            optimizer.step()
        model.zero_grad()


def test_an_optimiser_that_was_made_too_early(ranks):
    ranks(2)(check_early_optimizer)


def check_different_calls():
    one, inputs = models.make(models.perceptron)
    many, short = models.spread(one, inputs), tuple(x[:3] for x in inputs)
    with pytest.raises(swt.RankError, match="x has other values on rank 1"):
        many.step(inputs[0] + dist.get_rank(), inputs[1])
    # At first one rank knows its shape and the other does not. Then both do.
    for _ in range(2):
        models.assert_same_step(many, one, inputs)
        with pytest.raises(swt.RankError, match=r"(?s)different calls.*rank 0.*\[4, 6\].*rank 1.*\[3, 6\]"):
            many.step(*(short if dist.get_rank() else inputs))
        models.assert_same_step(many, one, short)
    with pytest.raises(swt.RankError, match=r"(?s)on the whole batch.*rank 1.*values \w+ in x"):
        many.step(inputs[0] + dist.get_rank(), inputs[1])
    with pytest.raises(sw.Error, match="x is on the meta device"):
        many.step(inputs[0].to("meta"), inputs[1])
    with torch.autocast("cpu"), torch.no_grad(), pytest.warns(UserWarning, match="autocast .* has no effect"):
        many(*inputs)
    loss = many(*inputs)
    with pytest.raises(swt.RankError, match="(?s)rank 0: backward.*rank 1: step"):
        many.step(*inputs) if dist.get_rank() else loss.backward()
    models.assert_same_gradients(many, one)


def test_ranks_that_make_different_calls(ranks):
    ranks(2)(check_different_calls)


def fail_on_the_last_rank(dies):
    model, (x, y) = models.make(models.perceptron)
    many = swt.parallelize(model, swt.plan(model, (x, y), models.make_cluster(2, 2), recipe={"data": 4}))
    many.step(x, y)
    dist.barrier()
    if dies and dist.get_rank() == 3:
        os._exit(1)
    y[3] = 99
    with pytest.raises(Exception) as first:
        many.step(x, y)
    with pytest.raises(swt.RankError, match="in an earlier step"):
        many.step(x, y)
    return first.type


@pytest.mark.parametrize("dies", [True, False])
def test_the_others_stop_when_a_rank_fails(dies):
    ranks = Ranks(4)
    *others, last = ranks(fail_on_the_last_rank, dies, may_die=dies)
    ranks.close()
    assert others == [swt.RankError] * 3
    assert last is not swt.RankError
