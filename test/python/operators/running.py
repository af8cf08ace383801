"""Runs all tasks of an operator, or a whole graph, in one process. Each call is held to the promises of `Kernel`."""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import shardwise as sw
import torch
from shardwise.torch.operators import (
    Clock,
    Constant,
    Context,
    from_torch_dtype,
    host_pools,
    make_kernel,
    to_torch_dtype,
)

EVERYTHING = dict(halo=True, exchange=True, any_cut=True)
#: Where `run_tasks` runs the kernels. The truth is always worked out on the CPU.
DEVICE = torch.device(os.environ.get("SHARDWISE_TEST_DEVICE", "cpu"))


def leave_pools_to_pytorch(monkeypatch):
    """Makes the CPU run what other devices do."""

    def refuse(job):
        raise sw.Error("no kernel")

    monkeypatch.setattr(host_pools, "HostPool", refuse)


_make_shape = functools.cache(sw.TensorShape)


def get_shape(tensor):
    return _make_shape(tuple(tensor.shape), from_torch_dtype(tensor.dtype))


def assert_near(found, wanted, rtol, atol):
    """`assert_close` is slow, and is needed only for its message."""
    if found.shape != wanted.shape or not torch.allclose(found, wanted, rtol, atol, equal_nan=True):
        torch.testing.assert_close(found, wanted, rtol=rtol, atol=atol, equal_nan=True)


def list_layouts(op, shapes, task_counts=(1, 2, 3, 4)):
    """The inputs' parallel shapes in every valid way to run `op`."""
    return [
        way.inputs for count in task_counts for way in sw.get_valid_parallelizations(op, shapes, count, **EVERYTHING)
    ]


class _Member:
    """A `Group` whose members are threads."""

    def __init__(self, exchange, barrier, slots):
        self.size, self.member, self.barrier, self.slots, self.sent = (
            exchange.group_size,
            exchange.member,
            barrier,
            slots,
            [],
        )

    def all_gather(self, tensor):
        assert tensor.is_contiguous()
        self.sent.append(tensor.nbytes)
        self.slots[self.member] = tensor
        self.barrier.wait()
        gathered = torch.stack(self.slots)
        self.barrier.wait()
        return gathered

    def all_reduce(self, tensor):
        tensor.copy_(self.all_gather(tensor).sum(0))


def select_backward_reads(op, shapes, wanted, inputs, outputs):
    """Leaves out what a step does not keep."""
    signature = sw.get_signature(op, *shapes)
    places = [0 if signature.repeats_input else place for place in range(len(shapes))]
    reads = sw.get_backward_reads(signature, {place for place, own in zip(places, wanted, strict=True) if own})
    return (
        [tensor if place in reads.inputs else None for place, tensor in zip(places, inputs, strict=True)],
        [tensor if reads.outputs else None for tensor in outputs],
    )


def _is_own(tensor, others):
    storage = tensor.untyped_storage()
    return tensor.numel() == 0 or (
        storage.nbytes() == tensor.nbytes
        and all(other is None or other.untyped_storage() is not storage for other in others)
    )


class CheckedKernel:
    def __init__(self, op, task, context):
        self.op, self.task, self.context, self.kernel = op, task, context, make_kernel(op, task, context)
        self.is_view = sw.get_signature(op, *context.inputs).is_view

    @torch.no_grad()
    def forward(self, reads):
        versions = [read._version for read in reads]
        self.reads, (self.outputs, self.kept) = reads, self.kernel.forward(*reads)
        assert versions == [read._version for read in reads], "it wrote to an input"
        made = sw.get_output_shapes(self.op, *self.context.inputs)
        for output, piece, shape in zip(self.outputs, self.task.outputs, made, strict=True):
            assert (tuple(output.shape), output.dtype) == (tuple(piece.box.dims), to_torch_dtype(shape.dtype))
            assert self.is_view or (output.is_contiguous() and _is_own(output, reads)), "an output is not its own"
        return self.outputs

    @torch.no_grad()
    def backward(self, seeds):
        arguments = [tensor for tensor in (*self.reads, *self.outputs, *seeds) if tensor is not None]
        versions = [tensor._version for tensor in arguments]
        inputs, outputs = select_backward_reads(
            self.op, self.context.inputs, self.context.wanted, self.reads, self.outputs
        )
        gradients = self.kernel.backward(inputs, outputs, self.kept, seeds)
        assert versions == [tensor._version for tensor in arguments], "it wrote to an argument"
        for gradient, read, wanted in zip(gradients, self.reads, self.context.wanted, strict=True):
            assert (gradient is not None) == wanted
            if wanted:
                assert (gradient.shape, gradient.dtype, gradient.device) == (read.shape, read.dtype, read.device)
                is_new = _is_own(gradient, arguments) and (
                    gradient.is_contiguous() or gradient.stride() == read.stride()
                )
                assert is_new or gradient.untyped_storage() is seeds[0].untyped_storage(), "a gradient is not its own"
        return gradients


@functools.cache
def _index(region):
    positions = [
        torch.tensor([i for run in region.runs(dim) for i in range(*run)]).long() for dim in range(len(region))
    ]
    return torch.meshgrid(*positions, indexing="ij") if positions else ()


def cut(whole, region, term=0, terms=1):
    """One of several unequal terms of a piece, which add up without rounding."""
    piece = whole[_index(region)].clone()
    if terms == 1:
        return piece
    return piece * 0.5 ** min(term + 1, terms - 1) if piece.is_floating_point() else piece * (term == 0)


def _join(dims, parts):
    """Adds up the (copy, region, tensor) of each copy, and checks that the copies agree."""
    copies = {}
    for copy, region, tensor in parts:
        tensor = tensor.cpu()
        wide = torch.float64 if tensor.is_floating_point() else tensor.dtype
        whole = copies[copy] = copies[copy] if copy in copies else torch.zeros(dims, dtype=wide)
        whole.index_put_(_index(region), tensor.to(wide), accumulate=True) if dims else whole.add_(tensor)
    first, *others = copies.values()
    tolerance = 100 * torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0
    for other in others:
        assert_near(other, first, tolerance, tolerance)
    return first.to(tensor.dtype)


def run_tasks(op, layout, inputs, output_gradients=None, function=None, wanted=None, step=0, arrange=lambda x: x):
    """Cuts the whole `inputs` as the parallel shapes in `layout` say, and gives the whole outputs and gradients.

    With `output_gradients`, the `wanted` inputs get gradients: by default, all floating-point ones. `arrange` may give
    each tensor that a kernel takes other strides.
    """
    tasks, shapes = sw.get_tasks(op, layout, **EVERYTHING), [get_shape(tensor) for tensor in inputs]
    if wanted is None:
        wanted = [output_gradients is not None and tensor.is_floating_point() for tensor in inputs]
    meetings = {
        (exchange.statistic, exchange.group): (
            threading.Barrier(exchange.group_size, timeout=60),
            [None] * exchange.group_size,
        )
        for task in tasks
        for exchange in task.exchanges
    }
    terms = [1 + max(task.inputs[place].term for task in tasks) for place in range(len(inputs))]
    copies = [1 + max(task.outputs[place].copy for task in tasks) for place in range(len(tasks[0].outputs))]

    def hand_over(piece):
        return arrange(piece.to(DEVICE))

    def run(task):
        groups = [_Member(exchange, *meetings[exchange.statistic, exchange.group]) for exchange in task.exchanges]
        kernel = CheckedKernel(op, task, Context(shapes, wanted, DEVICE, groups, Clock(step), function))
        reads = zip(inputs, task.reads, task.inputs, terms, strict=True)
        outputs = kernel.forward(
            [hand_over(cut(whole.detach(), read, piece.term, count)) for whole, read, piece, count in reads]
        )
        gradients = None
        if any(wanted):
            # An output's copies are its gradient's terms.
            seeds = zip(output_gradients, task.outputs, copies, strict=True)
            gradients = kernel.backward(
                [None if g is None else hand_over(cut(g, piece.box, piece.copy, count)) for g, piece, count in seeds]
            )
        for group, exchange in zip(groups, task.exchanges, strict=True):
            assert group.sent == [size for size in (exchange.bytes, exchange.backward_bytes * any(wanted)) if size]
        return outputs, gradients

    def run_or_release_others(task):
        try:
            return run(task)
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            for barrier, _ in meetings.values():
                barrier.abort()
            raise

    if meetings:
        with ThreadPoolExecutor(len(tasks)) as pool:
            results = list(pool.map(run_or_release_others, tasks))
        assert None not in results, "a task waited for a collective that another never joined"
    else:
        results = [run(task) for task in tasks]
    outputs = [
        _join(
            shape.dims,
            [
                (task.outputs[place].copy, task.outputs[place].box, made[place])
                for task, (made, _) in zip(tasks, results, strict=True)
            ],
        )
        for place, shape in enumerate(sw.get_output_shapes(op, *shapes))
    ]
    gradients = [
        _join(
            shape.dims,
            [
                (task.inputs[place].term, task.reads[place], found[place])
                for task, (_, found) in zip(tasks, results, strict=True)
            ],
        )
        if wanted[place]
        else None
        for place, shape in enumerate(shapes)
    ]
    return outputs, gradients


def run_graph(graph, sources, get_stored=None, get_function=None, output_gradients=None, step=0):
    """Runs a graph on one device, from its inputs and weights by name.

    Gives the outputs by their nodes' names. With the gradients of some of those, it also gives by name the gradients
    that reach the floating-point inputs and the weights that train.
    """
    values, differentiable, ran, outputs = {}, set(), [], {}
    for number, tensor in enumerate(graph.tensors):
        if tensor.step != sw.NO_STEP:
            whole = sw.Region([(0, size) for size in tensor.shape.dims])
            values[number] = Constant(graph, number, whole, "cpu", get_function).make(get_stored)
    for node in graph.nodes:
        if node.role == "output":
            outputs[node.name] = values[node.inputs[0]]
            continue
        if node.role == "operator":
            shapes = graph.get_operand_shapes(node)
            passes = output_gradients is not None and not graph.get_signature(node).stops_gradient
            wanted = [passes and number in differentiable for number in node.inputs]
            function = get_function(node.op) if node.op.type == "opaque" else None
            task = sw.get_task(node.op, [sw.lift_to_parallel(shape) for shape in shapes], 0)
            kernel = CheckedKernel(node.op, task, Context(shapes, wanted, clock=Clock(step), function=function))
            made, trains = kernel.forward([values[number] for number in node.inputs]), any(wanted)
            ran += [(node, kernel)] if trains else []
        else:
            made, trains = [sources[node.name].detach()], node.role != "frozen_weight"
        values.update(zip(node.outputs, made, strict=True))
        differentiable.update(number for number in node.outputs if trains and values[number].is_floating_point())

    gradients = {}

    def add(numbers, terms):
        for number, term in zip(numbers, terms, strict=True):
            if term is not None and number in differentiable:
                gradients[number] = gradients[number] + term if number in gradients else term

    for node in graph.nodes:
        if node.role == "output":
            add(node.inputs, [(output_gradients or {}).get(node.name)])
    for node, kernel in reversed(ran):
        if any(number in gradients for number in node.outputs):
            add(node.inputs, kernel.backward([gradients.get(number) for number in node.outputs]))
    sinks = [node for node in graph.nodes if node.role in ("input", "weight") and node.outputs[0] in gradients]
    return outputs, {node.name: gradients[node.outputs[0]] for node in sinks}
