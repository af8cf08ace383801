"""What capture makes of modules: names, state, writes, modes and refusals."""

import collections
import copy
import dataclasses
import random

import numpy
import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
import transformers as tf
from comparing import check_module, find_whole, list_operators, run_captured
from shardwise.torch.capture import CaptureError, capture, get_key, register_rule
from shardwise.torch.planning import plan
from torch import nn


class Probe(nn.Module):
    """Calls `compute(self, self.layer(x))`."""

    def __init__(self, compute):
        super().__init__()
        self.compute, self.layer = compute, nn.Linear(6, 6)
        self.register_buffer("state", torch.rand(6))
        self.register_buffer("count", torch.tensor(0), persistent=False)
        self.table = torch.rand(6, dtype=torch.float64)

    def forward(self, x):
        return self.compute(self, self.layer(x))


def probe(compute):
    return Probe(compute).double(), (torch.randn(4, 6, dtype=torch.float64),)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.factor * gradient, None


reverse = Reverse.apply
OUTSIDE = torch.zeros(6, dtype=torch.float64)


def define_a_function(m, y):
    class Twice(Reverse):
        backward = staticmethod(lambda ctx, gradient: (2 * gradient, None))

    return Twice.apply(y, 1)


def write_through_views(m, y):
    row, flat = y[1], y.view(-1)
    y[:, 1:5:2] *= 3
    y.t()[0].add_(row[2:].clone())
    y.diagonal().mul_(2)
    y[:, 3:].narrow(0, 1, 2).neg_()
    y.unfold(1, 2, 3)[0].zero_()
    flat[-1] = 5
    return y.sum(0) * row + flat[7:13]


def write_to_copies(m, y):
    y.t().reshape(-1).zero_()
    y[[0, 1]].zero_()
    y.float().zero_()
    y.double().contiguous().mul_(2)
    F.dropout(y, 0.5, training=False).add_(1)
    return y


def write_unseen(m, y):
    with torch.no_grad():
        y.clamp_(-0.2, 0.2)
        scale = y.abs().mean()
    y.detach()[0].mul_(3)
    y.data[1] += 1
    return y * y * scale + y.data


def write_unseen_to_infinity(m, y):
    y = y.masked_fill(y > 0, -torch.inf)
    y.data.clamp_(min=-0.2)
    return y


def change_buffers(m, y):
    before = m.state.clone()
    m.count += 1
    m.state.data.mul_(0.5).add_(y.mean(0).detach())
    m.state[2:4] = 1
    return y * before + m.state * m.count


def assign_buffer(m, y):
    m.state = m.state + y.detach().mean(0)
    return y * m.state


def write_by_index(m, y):
    y[y > 0.5] = 2
    y[torch.tensor([-1, 0]), torch.tensor([1, -2])] += m.layer.bias[:2]
    y.unsqueeze_(0).transpose_(1, 2)
    return y


def rotate_as_complex(m, y):
    turns = torch.polar(torch.ones_like(m.table[:3]), m.table[:3])
    return torch.view_as_real(torch.view_as_complex(y.view(4, 3, 2)) * turns).flatten(1)


def in_autocast(m, y):
    with torch.autocast("cpu", torch.bfloat16):
        product = y.detach().float() @ y.detach().float().T
    return product, y


COMPUTATIONS = {
    **{each.__name__: each for each in (write_through_views, write_to_copies, write_unseen, write_by_index)},
    **{
        each.__name__: each
        for each in (define_a_function, change_buffers, assign_buffer, rotate_as_complex, in_autocast)
    },
    "write_unseen_to_infinity": write_unseen_to_infinity,
    "constants": lambda m, y: y * m.table + torch.tensor([1, 2, 3, 4, 5, 6], device=y.device) + torch.tensor(0.1),
    "promotion": lambda m, y: ((y > 0) + m.count / 3, y.float() * y.sum(), (y > 0) * 2.5, y.long() // 2 == 0.0),
    "ties": lambda m, y: (y.relu().amin(1), y.relu().min(1)[0], y.relu().clamp(min=0), y.relu().maximum(0 * y)),
    "norms_of_zero": lambda m, y: ((y - y.detach()).norm(dim=1), (y - y.detach()).std(0)),
    "empty": lambda m, y: (torch.cat([y[:0], y, torch.zeros(0)]), y[:, :0].sum(1), y[:0]),
    "batch_of_ranges": lambda m, y: y.view(4, 3, 2)[torch.arange(4), y[:, :3].argmax(1) - 3],
    "custom_function": lambda m, y: reverse(y, 2.0) + Reverse.apply(y, 3.0) * y,
    "checkpoints": lambda m, y: [torch.utils.checkpoint.checkpoint(m.layer, y, use_reentrant=r) for r in (False, True)],
    "fourier": lambda m, y: torch.fft.irfft(torch.fft.rfft(y)[:, :3] * 2j, 6),
    "nine_dimensions": lambda m, y: y.view(2, 2, 1, 1, 1, 1, 1, 2, 3).transpose(0, 7).reshape(4, 6),
    "many_operands": lambda m, y: torch._foreach_mul(list(y.view(-1, 2)) + [y.float()], 2.0),
    "layer_that_is_never_skipped": lambda m, y: y if torch.rand([]) < 0.0 else -y,
    "dead_number": lambda m, y: (torch._check(y.long().max().item() < 100), y)[1],
    "likelihood": lambda m, y: F.nll_loss(y.log_softmax(1), torch.tensor([1, -100, 5, 0])),
}


@pytest.mark.parametrize("name", COMPUTATIONS)
def test_results_gradients_and_buffers_are_pytorchs(name):
    check_module(*probe(COMPUTATIONS[name]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 4, 3)),
        lambda: nn.utils.parametrizations.weight_norm(nn.ConvTranspose2d(4, 4, 3, 2, 1, 1, groups=2)),
        lambda: nn.SyncBatchNorm(4),
        lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
        lambda: nn.Sequential(nn.PixelShuffle(2), nn.LocalResponseNorm(2), nn.Upsample(scale_factor=1.7), nn.PReLU()),
        lambda: nn.Sequential(nn.Unfold(2), nn.Linear(16, 16), nn.Fold(5, 2), nn.Dropout(0, inplace=True)),
    ],
)
def test_layers(make):
    captured = check_module(nn.Sequential(make()).double(), (torch.randn(2, 4, 5, 5, dtype=torch.float64),))
    assert not find_whole(captured.graph)


def test_names_and_roles_come_from_the_module():
    net = nn.Sequential(collections.OrderedDict(a=nn.Linear(4, 4), norm=nn.BatchNorm1d(4), b=nn.Linear(4, 4)))
    net.b.weight = net.a.weight
    net.a.bias.requires_grad_(False)
    captured = check_module(net.double(), (torch.randn(3, 4, dtype=torch.float64),))

    def names(role):
        return {node.name for node in captured.graph.nodes if node.role == role}

    buffers = set(dict(net.named_buffers()))
    assert names("weight") == {"a.weight", "norm.weight", "norm.bias", "b.bias"}
    assert names("frozen_weight") == {"a.bias"} | buffers == {each.name for each in captured.graph.untrained}
    assert names("input") == {"input"} and {"a", "norm", "b"} <= names("operator")
    assert set(captured.updates.values()) == buffers
    assert not check_module(net.eval(), (torch.randn(3, 4, dtype=torch.float64),)).updates


@dataclasses.dataclass
class Result:
    scores: dict
    loss: torch.Tensor
    note: object


class Nested(nn.Linear):
    def forward(self, batch, weight, *, power=1):
        y = super().forward(batch["x"][0]) * weight + batch["x"][1]
        return Result({"first": y.mean(), "rest": [y, 7]}, (y**power).sum(), object())


def test_nested_arguments_and_results():
    module, x = Nested(3, 3), torch.randn(2, 3)
    captured = capture(module, (collections.UserDict(x=[x, x]),), {"power": 2, "weight": x})
    args = (collections.UserDict(x=[x + 1, x + 2]), x + 3)
    assert list(captured.flatten_inputs(args, {"power": 2})) == ["batch.x.0", "batch.x.1", "weight_"]
    got, want = run_captured(captured, module, args, {"power": 2}), module(*args, power=2)
    torch.testing.assert_close((got.scores, got.loss), (want.scores, want.loss))
    assert got.note is None and captured.loss == "output.loss"


def test_the_key_follows_what_changes_the_graph():
    module, x = nn.Sequential(Nested(3, 3)), torch.zeros(2, 3)
    keys = [get_key(module, (x,), {"power": 1})]
    assert keys[0] == get_key(module, (x + 1,), {"power": 1})
    keys += [get_key(module, (y,), {"power": p}) for y, p in ((x[:1], 1), (x.double(), 1), (x, 2), (x, 1.0))]
    keys += [
        get_key(change(module), (x,), {"power": 1}) for change in (nn.Module.eval, lambda m: m.requires_grad_(False))
    ]
    assert all(keys.count(key) == 1 for key in keys)


def test_a_function_that_is_passed_is_not_taken_for_an_earlier_one():
    module = nn.Identity()
    assert get_key(module, (lambda x: x,)) != get_key(module, (lambda x: -x,))


def test_a_graph_serves_until_a_setting_that_it_holds_is_replaced():
    module, inputs = probe(lambda m, y: y * m.table * m.factors[0])
    module.factors = [torch.ones(6)]
    captured, key = capture(module, inputs), get_key(module, inputs)
    module.table, module.factors = module.table + 1, list(module.factors)
    assert captured.serves(key)
    torch.testing.assert_close(run_captured(captured, module, inputs), module(*inputs))
    module.factors = [torch.zeros(6)]
    assert not captured.serves(key)


def test_a_tensor_outside_the_module_is_read_at_each_call():
    factor = torch.ones((), dtype=torch.float64)
    module, inputs = probe(lambda m, y: y * factor)
    captured = capture(module, inputs)
    factor.fill_(3)
    torch.testing.assert_close(run_captured(captured, module, inputs), module(*inputs))


def count_up(layer):
    layer.in_features += 1
    return layer.in_features


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda m, y: y * count_up(m.layer), "changes Linear.in_features"),
        (lambda m, y: y * torch.from_numpy(numpy.random.rand(6)), "draws from numpy.random"),
        (lambda m, y: y * random.random(), "draws from random"),
        (lambda m, y: y * numpy.random.rand(), "draws from numpy.random"),
    ],
)
def test_python_state_that_changes_each_step_is_refused(compute, message):
    with pytest.raises(CaptureError, match=message):
        capture(*probe(compute))


@pytest.mark.parametrize("compute", [lambda m, y: count_up(m.layer) and y, lambda m, y: y * (random.random() >= 0)])
def test_python_state_that_leaves_the_next_step_alike_is_captured(compute):
    with pytest.warns(UserWarning, match="every step will repeat the first"):
        capture(*probe(compute))


def test_a_change_within_a_list_or_a_configuration_is_noticed():
    module, inputs = probe(lambda m, y: y * m.factors[0] * m.config.rms_norm_eps)
    module.factors, module.config = [2.0], tf.LlamaConfig()
    key = get_key(module, inputs)
    for change in (lambda: module.factors.insert(0, 3.0), lambda: setattr(module.config, "rms_norm_eps", 0.5)):
        captured = capture(module, inputs)
        assert captured.serves(key)
        change()
        assert not captured.serves(key)


def test_a_wide_range_of_integers_has_its_low_digits():
    module, x = nn.Identity(), torch.ones(200)
    module.forward = lambda x: torch.randint(1 << 30, x.shape)
    assert 0.3 < (run_captured(capture(module, (x,)), module, (x,)) % 2).float().mean() < 0.7


def test_the_meta_device_and_the_callers_mode_change_nothing():
    config = tf.LlamaConfig(
        vocab_size=31, hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=4
    )
    config.num_key_value_heads = 2
    ids, real = torch.ones(2, 40, dtype=torch.int64), tf.LlamaForCausalLM(config)
    meta = copy.deepcopy(real).to("meta")
    before = list(meta.parameters())
    with torch.no_grad():
        graph = capture(meta, (ids.to("meta"),), {"labels": ids.to("meta")}).graph
    assert graph == capture(real, (ids,), {"labels": ids}).graph
    assert all(a is b for a, b in zip(before, meta.parameters(), strict=True))
    (attention,) = (node for node in graph.nodes if node.op.type == "attention")
    assert attention.op.causal and not attention.op.use_mask and attention.module == "model.layers.0.self_attn"
    assert graph.get_operand_shapes(attention)[1].dims == (2, 2, 40, 4)
    assert list_operators(graph).count("rms_norm") == 3


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda x: F.dropout(x, 0.2), 1, 0.5),
        (lambda x: F.dropout1d(x[..., None], 0.2), 1, 0.5),
        (lambda x: torch.empty_like(x).bernoulli_(0.8).div_(0.8), 1, 0.5),
        (lambda x: torch.empty_like(x).uniform_(2, 5), 3.5, 0.75**0.5),
        (lambda x: torch.empty_like(x).normal_(2, 3), 2, 3),
        (lambda x: torch.randn_like(x), 0, 1),
        (lambda x: torch.randint(1, 4, x.shape).float(), 2, (2 / 3) ** 0.5),
        (lambda x: (torch.randperm(x.numel()) - torch.arange(x.numel())) / x.numel(), 0, 6**-0.5),
    ],
)
def test_random_operators_have_their_distribution(draw, mean, deviation):
    module, x = nn.Identity(), torch.ones(100, 100)
    module.forward = draw
    captured = capture(module, (x,))
    y = run_captured(captured, module, (x,))
    assert not find_whole(captured.graph)
    assert abs(y.mean() - mean) < 0.05 * deviation and abs(y.std() - deviation) < 0.05 * deviation


@torch.library.custom_op("capture_test::project", mutates_args=())
def project(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x @ weight.T


project.register_fake(lambda x, weight: x @ weight.T)
project.register_autograd(
    lambda ctx, gradient: (gradient @ ctx.saved_tensors[1], gradient.T @ ctx.saved_tensors[0]),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def test_a_users_rule_lets_an_operator_split():
    module, inputs = probe(lambda m, y: project(y, m.layer.weight))
    assert find_whole(check_module(module, inputs).graph) == ["capture_test.project.default"]
    register_rule(torch.ops.capture_test.project, "* k+, n k+ -> * n")
    assert not find_whole(check_module(module, inputs).graph)
    register_rule(project, "* k+ -> * n")
    with pytest.raises(CaptureError, match=r"the rule '\* k\+ -> \* n' does not fit capture_test.project"):
        capture(module, inputs)
    with pytest.raises(TypeError, match="torch.ops"):
        register_rule(torch.relu, "* -> *")


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda m, y: y[y > 0].sum(), r"depends on a tensor's values(.|\n)*in forward"),
        (lambda m, y: y * y.sum().item(), "depends on a tensor's values"),
        (lambda m, y: y if y.sum() > 0 else -y, r"control flow(.|\n)*y if y.sum"),
        (lambda m, y: y + m.layer.bias.data.add_(1), "changes layer.bias"),
        (lambda m, y: (y.register_hook(torch.neg), y)[1], "hook"),
        (lambda m, y: torch.fft.fft(y), "output is complex"),
        (lambda m, y: y[:, :3].as_strided((2, 2), (1, 1)), "without gaps"),
        (lambda m, y: setattr(m, "state", y), "another shape"),
        (lambda m, y: y * OUTSIDE.add_(y.detach().sum()), "only a buffer or a frozen parameter may"),
        (lambda m, y: y * torch.rand(6, generator=torch.Generator()), "gets a Generator"),
        (lambda m, y: torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)), "cond is not supported"),
        (lambda m, y: None, "returns no tensor"),
    ],
)
def test_what_no_graph_can_do_is_refused(compute, message):
    with pytest.raises(CaptureError, match=message):
        capture(*probe(compute))


def test_a_refusal_names_the_line_in_a_layer_of_pytorchs():
    with pytest.raises(CaptureError, match=r"control flow(.|\n)*batchnorm.py"):
        capture(nn.BatchNorm1d(3, momentum=None), (torch.ones(2, 3),))


def test_planning():
    cluster = {
        "mesh": [{"name": "all", "size": 2, "bytes_per_second": 1e9, "latency_seconds": 0}],
        "device": "h100_80g",
    }
    module, x = Nested(8, 8, device="meta"), torch.empty(4, 8, device="meta")
    by_place = plan(module, ({"x": [x, x]},), cluster, "bf16", kwargs={"weight": x})
    assert by_place.graph == plan(module, {"weight": x, "batch": {"x": [x, x]}}, cluster, "bf16").graph
    assert by_place.step_seconds > 0 and "cast" in list_operators(by_place.graph)
    with pytest.raises(CaptureError, match="nothing trains"):
        plan(module.requires_grad_(False), ({"x": [x, x]}, x), cluster)
    with pytest.raises(CaptureError, match="the argument weight has the type object"):
        plan(module, ({"x": [x, x]}, object()), cluster)
