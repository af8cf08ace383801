"""Calls of a model: what is prepared once for each kind of call, and how one call runs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.distributed.tensor import DTensor

import shardwise as sw

from ..capture import Captured
from .boundary import InputLoader, Output, get_dtensor_piece
from .dtensors import get_box_layout, get_copied_layout, get_local, get_whole
from .program import Program, Run
from .storage import Storage, Weight, find_entries, get_stored_layouts
from .world import RankError, get_fingerprint

RANKS_DIFFER = "the ranks make different calls, but each must call the model alike, on the whole batch"

#: The output nodes that get a gradient. Without any, a step is a forward pass alone.
Seeded = tuple[int, ...]


def _sample(tensor: Tensor, count: float) -> int:
    """A fingerprint of about that many values, on a grid, to tell a tensor from another batch."""
    index = [slice(None)] * tensor.ndim
    for done, dim in enumerate(sorted(range(tensor.ndim), key=tensor.size)):
        size = tensor.size(dim)
        step = max(int(size / count ** (1 / (tensor.ndim - done))), 1)
        index[dim], count = slice(step // 2, None, step), max(count * step / max(size, 1), 1)
    return get_fingerprint(repr(tensor[tuple(index)].tolist()))


class Variant:
    """A graph of the model with its plan, for all calls that have the same shapes and mode."""

    def __init__(
        self, module: nn.Module, captured: Captured, plan: sw.Plan, storage: Storage, whole_outputs: bool, name: str
    ) -> None:
        self.captured, self.plan, self.name = captured, plan, name
        self.grid, self.world = storage.grid, storage.world
        graph, whole = plan.graph, sw.get_whole_graph(plan)
        nodes = {node.name: index for index, node in enumerate(graph.nodes)}
        entries, layouts = find_entries(module), get_stored_layouts(plan)
        self.weights = {nodes[name]: Weight(entries[name], layout) for name, layout in layouts.items()}
        self.trained = [node for node in self.weights if graph.nodes[node].role == "weight"]
        self.input_names = {each.node: whole.nodes[each.whole_node].name for each in plan.inputs}
        self.results = [nodes[name] for name in captured.outputs]
        self.loss = nodes[captured.loss] if captured.loss else None
        self.updates = {nodes[output]: nodes[buffer] for output, buffer in captured.updates.items()}

        self.outputs = {}
        for each in plan.outputs:
            layout, mesh = plan.nodes[each.node].layout.inputs[0], None
            if each.node in self.updates:
                target = plan.nodes[self.updates[each.node]].layout.outputs[0]
            elif whole_outputs or each.node == self.loss or not layout.tensor.dims:
                target = get_copied_layout(layout.tensor, layout.mesh)
            else:
                target, mesh = get_box_layout(layout), storage.mesh
            self.outputs[each.node] = Output(self.grid, layout, target, each, plan.schedule.micro_batches, mesh)

        self.stored_keys = sorted({step.key for step in graph.constant_steps if step.kind == "stored"})
        if blank := [key for key in self.stored_keys if captured.get_stored(key).is_meta]:
            raise sw.Error(f"{blank[0]} is on the meta device: make it a buffer, and give it a value", code="failed")
        self.split_keys = [key for key in self.stored_keys if isinstance(captured.get_stored(key), DTensor)]
        self.is_random = any(sw.get_seed(node.op) is not None for node in graph.nodes)
        #: What the last backward pass of `model(...)` came from. The next most likely comes from the same.
        self.seeded: Seeded | None = None
        self._programs: dict[Seeded, Program] = {}
        self._loaders: dict[Hashable, dict[int, InputLoader]] = {}

    @functools.cached_property
    def differentiable(self) -> Seeded:
        step = sw.get_step(self.plan, sw.StepOptions(differentiated=self.results))
        loaded = {action.node for action in step.actions if action.kind == "load_gradient"}
        return tuple(node for node in self.results if node in loaded)

    def get_program(self, seeded: Seeded) -> Program:
        if seeded not in self._programs:
            self.world.agree(RANKS_DIFFER, f"{self.name}, first with gradients of {seeded}")

            def make() -> Program:
                step = sw.get_step(self.plan, sw.StepOptions(forward_only=not seeded, differentiated=seeded))
                return Program(self.grid, self.plan, step, self.captured)

            self._programs[seeded] = self.world.run_alone(make)
            self.world.connect()
        return self._programs[seeded]

    def get_loaders(self, inputs: Mapping[str, Tensor]) -> tuple[dict[int, InputLoader], str]:
        """Also gives words for how the inputs are held."""
        split = {name: tensor for name, tensor in inputs.items() if isinstance(tensor, DTensor)}
        key = tuple((name, tensor.device_mesh, tensor.placements) for name, tensor in split.items())
        words = "".join(f", {name} as {placements}" for name, _, placements in key)
        if key not in self._loaders:
            self.world.agree(RANKS_DIFFER, f"{self.name}, first with these inputs{words}")
            self._check_values({name: tensor for name, tensor in inputs.items() if name not in split})
            held = self.world.gather(self.world.run_alone(lambda: {n: get_dtensor_piece(t) for n, t in split.items()}))
            self._loaders[key] = {}
            for each in self.plan.inputs:
                name, layout = self.input_names[each.node], self.plan.nodes[each.node].layout.outputs[0]
                runs = self.plan.schedule.micro_batches if each.is_cut else 1
                pieces = [by_name[name] for by_name in held] if name in split else None
                self._loaders[key][each.node] = InputLoader(self.grid, layout, runs, pieces)
        return self._loaders[key], words

    def _check_values(self, inputs: Mapping[str, Tensor]) -> None:
        """Under DDP each rank passes a batch of its own. Here that would silently train on a mixture of their parts."""
        stored = {key: self.captured.get_stored(key) for key in self.stored_keys if key not in self.split_keys}
        samples = self.world.run_alone(lambda: {name: _sample(x, 4096) for name, x in {**inputs, **stored}.items()})
        for rank, others in enumerate(by_rank := self.world.gather(samples)):
            for name in (name for name in others if others[name] != by_rank[0][name]):
                way_out = "Pass the whole batch on every rank, or each rank's part as a DTensor"
                raise RankError(
                    f"{name} has other values on rank {rank} than on rank 0. "
                    f"{way_out if name in inputs else 'It is a constant of the model, and must be the same everywhere'}"
                )

    def drop_constants(self) -> None:
        for program in self._programs.values():
            program.drop_constants()


class Call:
    """One call's inputs and weights. It can run several times, with the same random numbers."""

    def __init__(self, variant: Variant, inputs: Mapping[str, Tensor]) -> None:
        self.variant, self.inputs = variant, inputs
        self._loaders, self._input_words = variant.get_loaders(inputs)
        # Ranks' generators can drift apart at any time. Reading an accelerator's tensors would wait for it.
        for name, tensor in inputs.items():
            if tensor.is_cpu and not isinstance(tensor, DTensor):
                self._input_words += f", values {_sample(tensor, 64):010x} in {name}"
        self.parameters: dict[int, Any] = {node: weight.get() for node, weight in variant.weights.items()}
        self._weights = {node: get_local(tensor) for node, tensor in self.parameters.items()}
        self._seed = int(torch.randint(1 << 60, (), device="cpu")) if variant.is_random else 0
        self._stored: dict[str, Tensor] = {}
        self._pieces: dict[int, list[Tensor]] = {}
        self._seeds: Mapping[int, Tensor] = {}

    def step(self) -> Tensor:
        """Adds to the parameters' gradients, and gives the loss."""
        variant, loss = self.variant, self.variant.loss
        assert loss is not None
        program = variant.get_program((loss,))
        self._seeds = {loss: variant.outputs[loss].make_ones()}
        run = self._make_run("step", [loss, *variant.updates])
        for node in variant.trained:
            parameter = self.parameters[node]
            if (gradient := parameter.grad) is not None:
                if gradient.placements != parameter.placements:
                    gradient = parameter.grad = gradient.redistribute(placements=parameter.placements)
                run.gradients[node] = get_local(gradient)
        present = set(run.gradients)
        with self._running():
            finishes = self._run_whole(program, run)
            results = self._finish(finishes)
        for node in run.gradients.keys() - present:
            self.parameters[node].grad = self._wrap_gradient(node, run.gradients[node])
        return results[loss]

    def forward(self, seeded: Seeded) -> tuple[list[Tensor], Run | None]:
        """The results, and the run that a backward pass from `seeded` can continue."""
        variant = self.variant
        # Micro-batches exist to hold only one's activations, so their backward pass starts over.
        continues = bool(seeded) and variant.plan.schedule.micro_batches == 1
        program = variant.get_program(seeded if continues else ())
        if seeded:
            self._weights |= {node: self._weights[node].clone() for node in variant.updates.values()}
        run = self._make_run("forward" if seeded else "forward without gradients", variant.outputs)
        with self._running():
            results = self._finish(self._run_whole(program, run, has_backward=not continues))
        return [results[node] for node in variant.results], run if continues else None

    def backward(self, seeds: Mapping[int, Tensor], run: Run | None) -> list[Tensor | None]:
        """The gradient of each weight that trains. Without a run to continue, the forward pass is done again."""
        program, self._seeds = self.variant.get_program(tuple(seeds)), seeds
        fresh = self._make_run(f"backward from {tuple(seeds)}{'' if run else ', anew'}", [])
        with self._running():
            if run:
                fresh.slots, run.slots = run.slots, []
                program.run_backward(fresh, 0)
            else:
                self._run_whole(program, fresh)
        self._seeds, gradients = {}, fresh.gradients
        return [self._wrap_gradient(n, gradients[n]) if n in gradients else None for n in self.variant.trained]

    def _make_run(self, action: str, outputs: Iterable[int]) -> Run:
        variant = self.variant
        words = f"{action}: {variant.name}{self._input_words}"
        agree = functools.cache(variant.world.start_agreement(RANKS_DIFFER, words, self._seed))
        self._pieces = {node: [] for node in outputs}
        if variant.split_keys or any(loader.communicates for loader in self._loaders.values()):
            agree()
            self._stored = {key: get_whole(variant.captured.get_stored(key)) for key in variant.split_keys}
        return Run(agree, self._weights, self._get_stored, self._load_input, self._load_gradient, self._keep_output)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        world = self.variant.world
        with torch.no_grad(), torch.autocast(world.device.type, enabled=False), world.failing_together():
            yield

    def _run_whole(self, program: Program, run: Run, has_backward: bool = True) -> dict[int, Callable[[], Tensor]]:
        """The outputs travel during the last backward pass."""
        finishes = {}
        for micro_batch in range(program.count):
            program.run_forward(run, micro_batch)
            if micro_batch == program.count - 1:
                finishes = {node: self.variant.outputs[node].start(pieces) for node, pieces in self._pieces.items()}
                self._pieces = {}
            if has_backward:
                program.run_backward(run, micro_batch)
        return finishes

    def _finish(self, finishes: Mapping[int, Callable[[], Tensor]]) -> dict[int, Tensor]:
        results = {node: finish() for node, finish in finishes.items()}
        for output, buffer in self.variant.updates.items():
            get_local(self.parameters[buffer]).copy_(results[output])
        return results

    def _wrap_gradient(self, node: int, piece: Tensor) -> DTensor:
        # DTensor's `__init__` does nothing, slowly, and `from_local` takes thirty times as long as this.
        return DTensor.__new__(DTensor, piece, self.parameters[node]._spec, requires_grad=False)

    def _get_stored(self, key: str) -> Tensor:
        return self._stored[key] if key in self._stored else self.variant.captured.get_stored(key)

    def _load_input(self, node: int, micro_batch: int) -> Tensor:
        return self._loaders[node].load(self.inputs[self.variant.input_names[node]], micro_batch)

    def _load_gradient(self, node: int, micro_batch: int) -> Tensor:
        return self.variant.outputs[node].cut_gradient(self._seeds[node], micro_batch)

    def _keep_output(self, node: int, piece: Tensor) -> None:
        if node in self._pieces:
            self.variant.outputs[node].keep(self._pieces[node], piece)


class _WholeModel(torch.autograd.Function):
    """The whole model as one node of autograd's graph."""

    @staticmethod
    def forward(ctx: Any, call: Call, *parameters: Tensor) -> tuple[Tensor, ...]:
        variant = call.variant
        likely = (variant.loss,) if variant.loss in variant.differentiable else variant.differentiable
        ctx.call, ctx.seeded = call, variant.seeded or likely
        results, ctx.run = call.forward(ctx.seeded)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*parameters, *call.inputs.values())
        ends = zip(variant.results, results, strict=True)
        ctx.mark_non_differentiable(*(result for node, result in ends if node not in variant.differentiable))
        return tuple(results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        # Reading them makes autograd check that none has changed since the forward pass.
        _ = ctx.saved_tensors
        variant, run, ctx.run = ctx.call.variant, ctx.run, None
        seeds = {node: each for node, each in zip(variant.results, gradients, strict=True) if each is not None}
        if not seeds:
            return (None,) * (1 + len(variant.trained))
        variant.seeded = tuple(seeds)
        if variant.seeded != ctx.seeded:
            run = None
        return None, *ctx.call.backward(seeds, run)


def call_with_autograd(call: Call) -> Sequence[Tensor]:
    variant = call.variant
    if torch.is_grad_enabled() and variant.trained and variant.differentiable:
        return _WholeModel.apply(call, *(call.parameters[node] for node in variant.trained))
    return call.forward(())[0]
