"""A plan's step as this rank's list of closures, so that an action costs little more than a call."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

import shardwise as sw

from ..capture import Captured
from ..operators import Clock, Constant, Context, Kernel, make_kernel, to_torch_dtype
from .halos import ExchangeGroup, Halo
from .regions import count_elements
from .transfers import Flight, Transfer
from .world import Grid

NO_SLOT = -1


@dataclass
class Run:
    """One call of a model. Nodes are those of the plan's graph."""

    #: Waits until the ranks are known to run the same step, and gives the seed that they share.
    agree: Callable[[], int]
    weights: Mapping[int, Tensor]
    get_stored: Callable[[str], Tensor]
    # These take a node, and last a micro-batch.
    load_input: Callable[[int, int], Tensor]
    load_gradient: Callable[[int, int], Tensor]
    keep_output: Callable[[int, Tensor], None]
    #: Each weight's gradient so far, which the step adds to.
    gradients: dict[int, Tensor] = field(default_factory=dict)

    micro_batch: int = 0
    slots: list[Any] = field(default_factory=list)
    flights: dict[int, Flight] = field(default_factory=dict)


#: Of the slots, the last is always None, so that `NO_SLOT` reads as that, and the one before takes what is dropped.
Closure = Callable[[list[Any], Run], None]
_DROPPED = -2
#: The forward or the backward pass. Each closure has the slots that are emptied after it.
_Half = list[tuple[Closure, list[int]]]


def _get_targets(slots: Sequence[int]) -> list[int]:
    return [_DROPPED if slot == NO_SLOT else slot for slot in slots]


def _make_reader(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1 or None) if slots else slice(0))


class Program:
    def __init__(self, grid: Grid, plan: sw.Plan, step: sw.Step, captured: Captured) -> None:
        self.count, self._slot_count = step.micro_batches, len(step.slots) + 2
        compiler = _Compiler(grid, plan, step, captured)
        self._clock, self._constants = compiler.clock, compiler.constants
        # Half of all actions load a weight or free a slot, and get no closure of their own.
        self._weights = [(action.outputs[0], action.node) for action in step.actions if action.kind == "load_weight"]
        closures = [None if a.kind in ("load_weight", "free") else compiler.compile(a) for a in step.actions]

        def list_due(indices: range, micro_batch: int) -> _Half:
            half: _Half = [(lambda slots, run: None, [])]
            for index in indices:
                action = step.actions[index]
                if sw.is_due(action.occasion, micro_batch, self.count):
                    if closure := closures[index]:
                        half.append((closure, []))
                    elif action.kind == "free":
                        half[-1][1].extend(action.inputs)
            return half

        self._halves: dict[tuple[bool, bool], tuple[_Half, _Half]] = {}
        for run in {0, self.count // 2, self.count - 1}:
            forward = list_due(range(step.backward_begin), run)
            # The ranks' agreement overlaps with the work before the first that depends on another rank.
            waits = (place for place, (closure, _) in enumerate(forward) if closure in compiler.needing_agreement)
            forward.insert(next(waits, len(forward)), (self._set_clock, []))
            backward = list_due(range(step.backward_begin, len(closures)), run)
            self._halves[run == 0, run == self.count - 1] = forward, [(self._set_clock, []), *backward]

    def _set_clock(self, slots: list[Any], run: Run) -> None:
        self._clock.step = run.agree() + run.micro_batch

    def run_forward(self, run: Run, micro_batch: int) -> None:
        if micro_batch == 0:
            run.slots = [None] * self._slot_count
            for slot, node in self._weights:
                run.slots[slot] = run.weights[node]
        self._run(run, micro_batch, 0)

    def run_backward(self, run: Run, micro_batch: int) -> None:
        self._run(run, micro_batch, 1)

    def _run(self, run: Run, micro_batch: int, half: int) -> None:
        run.micro_batch, slots = micro_batch, run.slots
        for closure, freed in self._halves[micro_batch == 0, micro_batch == self.count - 1][half]:
            closure(slots, run)
            for slot in freed:
                slots[slot] = None

    def drop_constants(self) -> None:
        self._constants.clear()


class _Compiler:
    """Has a method for each kind of action that gets a closure."""

    def __init__(self, grid: Grid, plan: sw.Plan, step: sw.Step, captured: Captured) -> None:
        self._grid, self._plan, self._graph, self._step, self._captured = grid, plan, plan.graph, step, captured
        self.clock = Clock()
        self.constants: dict[int, Tensor] = {}
        self.needing_agreement: set[Closure] = set()
        self._wanted = {a.node: [s != NO_SLOT for s in a.outputs] for a in step.actions if a.kind == "backward"}
        self._unshared = _find_unshared_gradients(step, grid.device)
        self._kernels: dict[int, Kernel] = {}
        # Repeated layers share these.
        self._get_task = functools.cache(lambda op, layout: sw.get_layout_task(op, layout, grid.device))
        self._get_halo = functools.cache(self._make_halo)
        self._get_transfer = functools.cache(self._make_transfer)

    def compile(self, action: sw.Action) -> Closure:
        return getattr(self, f"_compile_{action.kind}")(action)

    def _after_agreement(self, closure: Closure, is_needed: bool = True) -> Closure:
        if is_needed:
            self.needing_agreement.add(closure)
        return closure

    def _get_layout(self, slot: int) -> sw.MeshLayout:
        return self._step.layouts[self._step.slots[slot].layout]

    def _compile_load_input(self, action: sw.Action) -> Closure:
        node, [target] = action.node, action.outputs

        def load_input(slots: list[Any], run: Run) -> None:
            slots[target] = run.load_input(node, run.micro_batch)

        return load_input

    def _compile_load_gradient(self, action: sw.Action) -> Closure:
        node, [target] = action.node, action.outputs

        def load_gradient(slots: list[Any], run: Run) -> None:
            slots[target] = run.load_gradient(node, run.micro_batch)

        return load_gradient

    def _compile_output(self, action: sw.Action) -> Closure:
        node, [source] = action.node, action.inputs
        return lambda slots, run: run.keep_output(node, slots[source])

    def _compile_make_constant(self, action: sw.Action) -> Closure:
        [target], constants = action.outputs, self.constants
        piece = sw.get_device_piece(self._get_layout(target), self._grid.device)
        tensor, device = self._step.slots[target].tensor, self._grid.world.device
        constant = Constant(self._graph, tensor, piece.box, device, self._captured.get_function)

        def make(slots: list[Any], run: Run) -> None:
            slots[target] = constants.get(target)
            if slots[target] is None:
                value = constant.make(run.get_stored)
                slots[target] = value.zero_() if piece.term else value
                # What is made from a buffer is made anew, since the buffer may change between steps.
                if not constant.reads_stored:
                    constants[target] = value

        return make

    def _get_kernel(self, index: int) -> Kernel:
        if index not in self._kernels:
            node, layout = self._graph.nodes[index], self._plan.nodes[index].layout
            task = self._get_task(node.op, layout)
            context = Context(
                inputs=self._graph.get_operand_shapes(node),
                wanted=self._wanted.get(index, [False] * len(node.inputs)),
                device=self._grid.world.device,
                groups=[ExchangeGroup(self._grid, layout, exchange) for exchange in task.exchanges],
                clock=self.clock,
                function=self._captured.get_function(node.op) if isinstance(node.op, sw.OpaqueAttrs) else None,
            )
            self._kernels[index] = make_kernel(node.op, task, context)
        return self._kernels[index]

    def _compile_forward(self, action: sw.Action) -> Closure:
        run_kernel = self._get_kernel(action.node).forward
        read, outputs, [kept] = _make_reader(action.inputs), _get_targets(action.outputs), _get_targets([action.kept])
        first = outputs[0]

        def forward_one(slots: list[Any], run: Run) -> None:
            [slots[first]], slots[kept] = run_kernel(*read(slots))
            slots[_DROPPED] = None

        def forward(slots: list[Any], run: Run) -> None:
            results, slots[kept] = run_kernel(*read(slots))
            for slot, result in zip(outputs, results, strict=True):
                slots[slot] = result
            slots[_DROPPED] = None

        op = self._graph.nodes[action.node].op
        exchanges = self._get_task(op, self._plan.nodes[action.node].layout).exchanges
        return self._after_agreement(
            forward if outputs[1:] else forward_one, sw.get_seed(op) is not None or bool(exchanges)
        )

    def _compile_backward(self, action: sw.Action) -> Closure:
        run_kernel = self._get_kernel(action.node).backward
        inputs, outputs, gradients = map(_make_reader, (action.saved_inputs, action.saved_outputs, action.inputs))
        kept = action.kept
        targets = [(index, slot) for index, slot in enumerate(action.outputs) if slot != NO_SLOT]

        def backward(slots: list[Any], run: Run) -> None:
            results = run_kernel(inputs(slots), outputs(slots), slots[kept], gradients(slots))
            for index, slot in targets:
                slots[slot] = results[index]

        return backward

    def _make_halo(self, op: sw.Operator, layout: sw.OperatorLayout, input_: int) -> Halo:
        return Halo(self._grid, layout, self._get_task(op, layout), sw.get_layout_halo_plan(op, layout), input_)

    def _list_halos(self, action: sw.Action) -> list[tuple[Halo, int, int]]:
        op, layout = self._graph.nodes[action.node].op, self._plan.nodes[action.node].layout
        ends = enumerate(zip(action.inputs, action.outputs, strict=True))
        return [(self._get_halo(op, layout, index), *pair) for index, pair in ends if NO_SLOT not in pair]

    def _compile_halo(self, action: sw.Action) -> Closure:
        halos = [(*each, self._step.slots[each[2]].view_of != NO_SLOT) for each in self._list_halos(action)]

        def exchange_halos(slots: list[Any], run: Run) -> None:
            for halo, source, target, is_view in halos:
                slots[target] = halo.forward(slots[source], may_share=is_view)

        return self._after_agreement(exchange_halos)

    def _compile_halo_backward(self, action: sw.Action) -> Closure:
        halos = self._list_halos(action)

        def return_halos(slots: list[Any], run: Run) -> None:
            for halo, source, target in halos:
                slots[target] = halo.backward(slots[source])

        return return_halos

    def _compile_add(self, action: sw.Action) -> Closure:
        [first, second], [target] = action.inputs, action.outputs

        def add(slots: list[Any], run: Run) -> None:
            slots[target] = slots[first] + slots[second]

        return add

    def _compile_accumulate(self, action: sw.Action) -> Closure:
        node, [source], [target] = action.node, action.inputs, action.outputs
        dtype, may_take = to_torch_dtype(self._get_layout(target).tensor.dtype), source in self._unshared

        def add_to(total: Tensor | None, term: Tensor) -> Tensor:
            if total is not None:
                return total.add_(term)
            if may_take and term.dtype == dtype and term.is_contiguous():
                return term
            return term.to(dtype, copy=True, memory_format=torch.contiguous_format)

        def accumulate(slots: list[Any], run: Run) -> None:
            slots[target] = add_to(slots[target], slots[source])

        def accumulate_finished(slots: list[Any], run: Run) -> None:
            run.gradients[node] = add_to(run.gradients.get(node), slots[source])

        return accumulate_finished if node >= 0 else accumulate

    def _make_transfer(self, moves: tuple[int, ...], background: bool, spare: frozenset[int]) -> Transfer:
        ways = [(self._step.moves[move].from_, self._step.moves[move].plan) for move in moves]
        return Transfer(self._grid, ways, background, spare)

    def _compile_start_transfer(self, action: sw.Action) -> Closure:
        number, sources, description = action.transfer, action.inputs, self._step.transfers[action.transfer]
        are_gradients = description.kind == "gradient"
        spare = frozenset(place for place, slot in enumerate(sources) if are_gradients and slot in self._unshared)
        transfer = self._get_transfer(description.moves, description.is_background, spare)

        def start(slots: list[Any], run: Run) -> None:
            run.flights[number] = transfer.start([slots[slot] for slot in sources])

        return self._after_agreement(start, transfer.communicates)

    def _compile_finish_transfer(self, action: sw.Action) -> Closure:
        number, targets = action.transfer, action.outputs

        def finish(slots: list[Any], run: Run) -> None:
            for slot, result in zip(targets, run.flights.pop(number).finish(), strict=True):
                slots[slot] = result

        return finish


def _find_unshared_gradients(step: sw.Step, device: int) -> set[int]:
    """The slots whose memory nothing else needs, so that a sum may start as that very tensor and grow in place."""
    readers: collections.Counter[int] = collections.Counter()
    reading = [action for action in step.actions if action.kind not in ("free", "finish_transfer")]
    # The first of several micro-batches, and an only one.
    for count in (2, 1):
        due = (action for action in reading if sw.is_due(action.occasion, 0, count))
        readers |= collections.Counter(slot for action in due for slot in action.inputs)

    counts = [count_elements(sw.get_device_piece(layout, device).box) for layout in step.layouts]

    def may_be(slot: int, source: int) -> bool:
        return source != NO_SLOT and counts[step.slots[slot].layout] == counts[step.slots[source].layout]

    unshared: set[int] = set()
    started: dict[int, Sequence[int]] = {}
    for action in step.actions:
        made = [slot for slot in action.outputs if slot != NO_SLOT]
        if action.kind == "start_transfer":
            started[action.transfer] = action.inputs
        elif action.kind == "finish_transfer" and not step.moves[step.transfers[action.transfer].moves[0]].plan.steps:
            made = [slot for slot, source in zip(made, started[action.transfer], strict=True) if source in unshared]
        elif action.kind == "backward":
            # A kernel may pass an output's gradient on, as `add` does to both of its inputs.
            borrowed = [source for source in action.inputs if len(made) > 1 or source not in unshared]
            made = [slot for slot in made if not any(may_be(slot, source) for source in borrowed)]
        elif action.kind == "load_gradient":
            made = []
        unshared.update(slot for slot in made if readers[slot] == 1)
    return unshared
