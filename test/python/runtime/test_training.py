"""A parallel model trains as the plain one does, with PyTorch's own tools."""

import copy

import pytest
import shardwise as sw
import shardwise.torch as swt
import torch
import torch.distributed as dist
import trained_models as models
from torch import nn
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor


def check_optimizers():
    model, inputs = models.make(models.language, batch=2, width=16)
    recipe = {"data": 2, "tensor": 2, "zero_stage": 3}
    plan = swt.plan(model, inputs, models.make_cluster(), recipe=recipe)
    for kind, options, foreach in (
        (torch.optim.AdamW, {"eps": 1e-3}, False),
        (torch.optim.SGD, {"momentum": 0.9}, True),
    ):
        one, many = copy.deepcopy(model), swt.parallelize(copy.deepcopy(model), plan)
        optimizers = [kind(each.parameters(), 0.01, foreach=foreach, **options) for each in (many, one)]
        assert any(not placement.is_replicate() for p in many.parameters() for placement in p.placements)
        for _ in range(2):
            models.assert_same_step(many, one, inputs)
            norms = [nn.utils.clip_grad_norm_(each.parameters(), 0.1, foreach=foreach) for each in (many, one)]
            models.assert_close(*norms)
            assert norms[1] > 0.1
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        models.assert_same_state(many, one)
        assert many.head.weight is many.embedding.weight


def test_optimizers_and_clipping(ranks):
    ranks(4)(check_optimizers)


def check_other_shapes_and_modes():
    one, inputs = models.make(models.segmenter, batch=4)
    many = models.spread(one, inputs)
    stored = [(p, p.placements) for p in many.parameters()]
    for sizes in ({"batch": 1}, {"batch": 4}, {"height": 12}):
        models.assert_same_step(many, one, models.make(models.segmenter, **sizes)[1])
        with torch.no_grad():
            models.assert_close(many.eval()(*inputs), one.eval()(*inputs))
        many.train(), one.train()
    for model in (many, one):
        model.zero_grad()
        model.first.requires_grad_(False)
    models.assert_same_step(many, one, inputs)
    models.assert_same_state(many, one)
    assert all(
        p is before and p.placements == placements
        for p, (before, placements) in zip(many.parameters(), stored, strict=True)
    )


def test_a_short_batch_another_size_eval_and_freezing(ranks):
    ranks(2)(check_other_shapes_and_modes)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.left, self.right = nn.Linear(6, 8), nn.Linear(8, 4), nn.Linear(8, 2)
        self.title = "two heads"

    def forward(self, x, *, scale):
        x = self.trunk(x).tanh() * scale
        return {"left": self.left(x).exp(), "more": (self.right(x), x.argmax(1))}


def check_outputs(recipe, whole_outputs):
    one, (x,) = models.make(lambda: (TwoHeads(), (torch.randn(8, 6),)))
    plan = swt.plan(one, (x,), models.make_cluster(), recipe=recipe, kwargs={"scale": 2.0})
    many = swt.parallelize(copy.deepcopy(one), plan, whole_outputs=whole_outputs)
    assert many.title == "two heads"
    weights = torch.arange(8.0)[:, None]
    for uses_right in (False, False, True):
        for model in (many, one):
            model.zero_grad()
            first, second = model(x, scale=2.0), model(x.flip(0), scale=2.0)
            assert isinstance(first["left"], DTensor) == (model is many and not whole_outputs)
            loss = (models.get_whole(first["left"]) * weights).sum() + models.get_whole(second["left"]).square().mean()
            (loss + models.get_whole(first["more"][0]).sin().sum() if uses_right else loss).backward()
        models.assert_same_gradients(many, one)
    models.assert_close(many(x, scale=2.0)["more"][1], first["more"][1])
    with pytest.raises(sw.Error, match="returns its loss"):
        many.step(x, scale=2.0)
    with pytest.raises(sw.Error, match="x requires a gradient"):
        many(x.clone().requires_grad_(), scale=2.0)


@pytest.mark.parametrize(("recipe", "whole_outputs"), [(None, False), ({"data": 2, "micro_batch": 2}, True)])
def test_backward_from_some_of_several_outputs(ranks, recipe, whole_outputs):
    ranks(2)(check_outputs, recipe, whole_outputs)


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.squash, self.temperature, self.note = nn.Linear(6, 5), nn.Tanh(), 1.0, 0

    def forward(self, x, y):
        logits = self.squash(self.layer(x)) / self.temperature
        return {"logits": logits, "loss": nn.functional.cross_entropy(logits, y)}


def check_changes():
    one, inputs = models.make(lambda: (Tempered(), models.perceptron()[1]))
    many = models.spread(one, inputs)
    assert [action.kind for action in sw.get_step(many.plan).actions].count("load_gradient") == 1
    assert swt.plan(many, inputs, models.make_cluster()).graph == many.plan.graph
    for change, captures in (
        (lambda model: None, 1),
        (lambda model: setattr(model, "note", dist.get_rank()), 1),
        (lambda model: setattr(model, "temperature", 0.5), 2),
        (lambda model: setattr(model, "temperature", float("1")), 2),
        (lambda model: setattr(model, "squash", nn.Sigmoid()), 3),
        (lambda model: model.layer.register_forward_hook(lambda module, x, y: 2 * y), 4),
    ):
        for model in (many, one):
            change(model)
            model(*inputs)["logits"].square().sum().backward()
        (wanted := one(*inputs)["loss"]).backward()
        models.assert_close(many.step(*inputs), wanted.detach())
        models.assert_same_gradients(many, one)
        assert len(many._variants) == captures


def test_a_model_whose_settings_change_between_steps(ranks):
    ranks(2)(check_changes)


def check_dtensor_inputs(recipe):
    one, inputs = models.make(models.language, batch=8)
    many = models.spread(one, inputs, recipe)
    parts = [swt.get_input_part(many, name) for name in ("ids", "labels")]
    assert inputs[0][parts[0].slices].shape == (4, 6)
    models.assert_same_step(
        many, one, inputs, [part.wrap(x[part.slices]) for part, x in zip(parts, inputs, strict=True)]
    )
    others = [
        distribute_tensor(x, many.device_mesh, [role]) for x, role in zip(inputs, (Shard(1), Replicate()), strict=True)
    ]
    models.assert_same_step(many, one, inputs, others)


@pytest.mark.parametrize("recipe", [{"data": 2}, {"data": 2, "micro_batch": 2}])
def test_each_rank_loads_only_its_part(ranks, recipe):
    ranks(2)(check_dtensor_inputs, recipe)


def check_dropout():
    def build():
        return models.Classifier(nn.Linear(6, 32), nn.Dropout(), nn.Linear(32, 5)), models.perceptron()[1]

    one, inputs = models.make(build)
    losses = []
    for recipe in ({"data": 2}, {"tensor": 2, "recompute": "full"}):
        many = models.spread(one, inputs, recipe)
        torch.manual_seed(dist.get_rank())
        losses.append([many.step(*inputs).item(), many(*inputs).item()])
    return losses


def test_dropout_follows_the_first_ranks_seed_under_any_plan(ranks):
    first, second = ranks(2)(check_dropout)
    assert first == second
    assert first[0] == pytest.approx(first[1], rel=1e-9)
    assert first[0][0] != first[0][1]


def check_replicas():
    one, inputs = models.make(models.segmenter)
    mine = models.make(models.segmenter, seed=dist.get_rank())[0]
    mine.norm.running_mean += dist.get_rank()
    many = models.spread(mine, inputs)
    models.assert_same_state(many, one)
    blank = copy.deepcopy(one).to("meta" if dist.get_rank() else "cpu")
    models.assert_same_state(swt.parallelize(blank, many.plan), one)
    twin, before = copy.deepcopy(many), copy.deepcopy(one)
    models.assert_same_step(twin, one, inputs)
    models.assert_same_state(many, before)


def test_all_ranks_start_from_the_first_ones_values(ranks):
    ranks(2)(check_replicas)


def check_mesh(rates):
    one, inputs = models.make(models.language)
    cluster = models.make_cluster(*[2] * len(rates))
    for axis, rate in zip(cluster["mesh"], rates, strict=False):
        axis["bytes_per_second"] = rate
    many = swt.parallelize(copy.deepcopy(one), swt.plan(one, inputs, cluster))
    models.assert_same_step(many, one, inputs)
    models.assert_same_state(many, one)
    return many.device_mesh.mesh.tolist()


def test_a_mesh_whose_quick_axis_comes_first(ranks):
    assert ranks(4)(check_mesh, [1e12, 1e10])[0] == [[0, 2], [1, 3]]


def test_a_single_rank(ranks):
    assert ranks(1)(check_mesh, []) == [[0]]


def check_measuring():
    state = torch.get_rng_state()
    cluster = swt.measure_cluster()
    assert torch.equal(state, torch.get_rng_state())
    one, inputs = models.make(models.perceptron)
    models.assert_same_step(swt.parallelize(copy.deepcopy(one), swt.plan(one, inputs, cluster)), one, inputs)
    return cluster


def test_all_ranks_measure_the_same_cluster(ranks):
    first, second = ranks(2)(check_measuring)
    assert first == second
    assert [axis.size for axis in first.mesh] == [2]
