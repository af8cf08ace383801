"""Plans a PyTorch module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

import shardwise as sw

from .capture import CaptureError, capture
from .runtime.module import unwrap


def plan(
    model: nn.Module,
    inputs: Any,
    cluster: Any,
    precision: str | None = None,
    recipe: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    optimizer: str = "adamw",
) -> sw.Plan:
    """The quickest plan found for training `model`, in its present mode, on `cluster`.

    `inputs` is a tuple of example arguments, and `kwargs` has those that are passed by name. A dictionary as `inputs`
    passes all by name. Only their shapes and types count, so they and the model may be on the meta device.
    `cluster` and `recipe` are dictionaries, paths of JSON files or objects. `precision="bf16"` asks for mixed
    precision. `optimizer` says whose time and state to count. No process group is needed.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not a {type(model).__name__}")
    if isinstance(inputs, Mapping):
        inputs, kwargs = (), {**inputs, **(kwargs or {})}
    elif isinstance(inputs, Tensor):
        inputs = (inputs,)
    captured = capture(unwrap(model), tuple(inputs), kwargs, precision)
    graph = captured.graph
    if not any(node.role == "weight" for node in graph.nodes):
        raise CaptureError("nothing trains: the model's results depend on no parameter that requires a gradient")
    # PyTorch's checkpoints cannot write a parameter that is stored in blocks.
    return sw.find_plan(graph, cluster, recipe, optimizer=optimizer, stores_boxes=True, loss=captured.planned_loss)
