"""Runs captured graphs, each node in a random valid layout, and compares them with PyTorch."""

import copy
import functools
import random

import shardwise as sw
import torch
from running import list_layouts, run_tasks
from shardwise.torch.capture import capture, get_key
from shardwise.torch.capture.trees import Tree
from shardwise.torch.operators import Constant


def list_operators(graph):
    return [node.op.type for node in graph.nodes if node.role == "operator"]


def find_whole(graph):
    """The names of the operators that cannot be split."""
    return [node.op.name for node in graph.nodes if node.op.type == "opaque" and not node.op.rule]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx, run, *inputs):
        ctx.run, ctx.inputs = run, inputs
        return tuple(run(inputs)[0])

    @staticmethod
    def backward(ctx, *gradients):
        seeds = [each if each is not None and each.is_floating_point() else None for each in gradients]
        return None, *ctx.run(ctx.inputs, seeds, wanted=ctx.needs_input_grad[1:])[1]


def run_split(graph, sources, get_stored, get_function, tasks=(2,)):
    """The outputs by name, through which autograd reaches `sources`."""
    choose, values, outputs = random.Random(0).choice, {}, {}
    for number, tensor in enumerate(graph.tensors):
        if tensor.step != sw.NO_STEP:
            whole = sw.Region([(0, size) for size in tensor.shape.dims])
            values[number] = Constant(graph, number, whole, "cpu", get_function).make(get_stored)
    for node in graph.nodes:
        inputs = [values[number] for number in node.inputs]
        if node.role == "output":
            outputs[node.name] = inputs[0]
        elif node.role == "operator":
            shapes = graph.get_operand_shapes(node)
            # Terms of a sum would round, and so break ties.
            layouts = [each for each in list_layouts(node.op, shapes, tasks) if all(x.sum_degree == 1 for x in each)]
            layout = choose(layouts or list_layouts(node.op, shapes, [1]))
            function = get_function(node.op) if node.op.type == "opaque" else None
            run = functools.partial(run_tasks, node.op, layout, function=function)
            inputs = [x.detach() for x in inputs] if graph.get_signature(node).stops_gradient else inputs
            values.update(zip(node.outputs, _Node.apply(run, *inputs), strict=True))
        else:
            values[node.outputs[0]] = sources[node.name]
    return outputs


def run_captured(captured, module, args, kwargs=None, tasks=(2,)):
    """Takes the place of `module(*args, **kwargs)`."""
    state = dict(module.named_parameters()) | dict(module.named_buffers())
    sources = state | {name: state[name].clone() for name in captured.updates.values()}
    sources |= captured.flatten_inputs(args, kwargs)
    outputs = run_split(captured.graph, sources, captured.get_stored, captured.get_function, tasks)
    for output, name in captured.updates.items():
        assert not outputs[output].requires_grad
        state[name].copy_(outputs[output])
    return captured.unflatten_outputs([outputs[name] for name in captured.outputs])


def get_gradients(results, sources):
    """Of a fixed random sum of the results. None for a source that no gradient reaches."""
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(y.shape, generator=generator) for y in results]
    terms = [(y * weight).sum() for y, weight in zip(results, weights, strict=True) if y.requires_grad and y.numel()]
    if terms:
        sum(terms).backward()
    gradients = [source.grad for source in sources]
    for source in sources:
        source.grad = None
    return gradients


def check_module(module, args, tolerance=1e-6, tasks=(2,)):
    captured = capture(module, args)
    assert captured.serves(get_key(module, args)), "every step would capture it again"

    def observe(model, results):
        results = [leaf for leaf in Tree(results).leaves if isinstance(leaf, torch.Tensor)]
        weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        gradients = zip(weights, get_gradients(results, list(weights.values())), strict=True)
        found = {name: gradient for name, gradient in gradients if gradient is not None}
        return {"results": results, "gradients": found, "buffers": dict(model.named_buffers())}

    plain = copy.deepcopy(module)
    want = observe(plain, plain(*args))
    got = observe(module, run_captured(captured, module, args, tasks=tasks))
    torch.testing.assert_close(got, want, rtol=10 * tolerance, atol=tolerance)
    return captured
