"""The table, on PyTorch's own samples for its operators."""

import inspect
import os
import random
import warnings

import pytest
import torch
from comparing import get_gradients, run_split
from shardwise.torch.capture.aliases import Variable
from shardwise.torch.capture.opaque import get_function
from shardwise.torch.capture.table import IGNORED_ARGUMENTS, RULES
from shardwise.torch.capture.translator import Translator, find_leaves, map_leaves
from shardwise.torch.capture.values import Shape, Value, make_empty
from torch.testing._internal.common_methods_invocations import op_db

#: The samples to try for each operator and type. By default only a part of the operators are tried, too.
SAMPLES = int(os.environ.get("SHARDWISE_PROPERTY_CASES", "0"))
SEED = int(os.environ.get("SHARDWISE_PROPERTY_SEED", "0"))


def get_overload(name):
    packet, _, overload = name.removeprefix("aten::").removeprefix("aten.").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def test_most_of_core_aten_has_a_rule():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    core = {str(op) for op in map(get_overload, names) if torch.Tag.core in op.tags}
    assert len(core & RULES.keys()) >= 165


def test_each_rule_takes_its_overloads_arguments():
    for name, rule in RULES.items():
        if not name.startswith("aten."):
            continue
        arguments = [each.name for each in get_overload(name)._schema.arguments if each.name not in IGNORED_ARGUMENTS]
        inspect.signature(rule).bind("call", *arguments)


class NotComparableError(Exception):
    pass


def check_sample(function, args, kwargs):
    """Translates a call as capture does, but without the time that an export takes."""
    translator, sources = Translator(), {}

    def add_source(tensor):
        shape = Shape.of(tensor)
        if shape.needs_packing or tensor.layout != torch.strided or tensor.numel() > 20000:
            raise NotComparableError
        if shape.is_empty:
            return Variable(make_empty(translator.builder, shape), tensor)
        sources[name := f"x{len(sources)}"] = tensor
        held = translator.builder.add_input(name, shape.to_graph())
        return Variable(Value.wrap(translator.builder, held, tensor.requires_grad), tensor)

    variables = map_leaves(torch.Tensor, add_source, (args, kwargs))
    trained = [tensor for tensor in sources.values() if tensor.requires_grad]
    try:
        copies = map_leaves(torch.Tensor, torch.clone, (args, kwargs))
        want = find_leaves(torch.Tensor, function(*copies[0], **copies[1]))
        if any(y.layout != torch.strided or y.dtype == torch.uint64 for y in want):
            raise NotComparableError
        want = [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in want]
        want_gradients = get_gradients(want, trained)
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
            fakes = map_leaves(torch.Tensor, lambda x: mode.from_tensor(x.detach()), (args, kwargs))
            function(*fakes[0], **fakes[1])
    except Exception as error:
        # PyTorch cannot run it, or cannot tell its shapes without its values.
        raise NotComparableError from error

    made = [variable.read() for variable in translator.trace(function, *variables)]
    for place, (content, tensor) in enumerate(zip(made, want, strict=True)):
        if tensor.numel():
            translator.builder.add_output(getattr(content, "value", content).held, f"y{place}")
    graph = translator.builder.finish()
    if any(graph.get_signature(node).is_random for node in graph.nodes):
        raise NotComparableError
    outputs = run_split(graph, sources, None, lambda op: get_function(translator.functions, op), (2, 3))
    got = [outputs.get(f"y{place}", tensor) for place, tensor in enumerate(want)]
    tolerance = 1e-4 if any(tensor.dtype == torch.float32 for tensor in (*want, *trained)) else 1e-7
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    for source, *pair in zip(trained, get_gradients(got, trained), want_gradients, strict=True):
        ours, theirs = (torch.zeros_like(source) if each is None else each.to_dense() for each in pair)
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
    return graph


#: Their results are not determined, or depend on how their arguments lie in memory.
UNDETERMINED = ("empty", "new_empty", "as_strided", "resize")
OPERATORS = [info for info in op_db if not info.name.startswith(UNDETERMINED)]


@pytest.mark.parametrize(
    "info", OPERATORS if SAMPLES else random.Random(SEED).sample(OPERATORS, 60), ids=lambda info: info.full_name
)
def test_pytorchs_samples(info):
    warnings.simplefilter("ignore")
    torch.default_generator.manual_seed(SEED)
    compared = 0
    for dtype, count in ((torch.float64, SAMPLES or 3), (torch.int64, SAMPLES // 3 or 1), (torch.bool, SAMPLES // 6)):
        if not count or not info.supports_dtype(dtype, "cpu"):
            continue
        if info.name == "topk" and not dtype.is_floating_point:
            # PyTorch leaves the order of ties open.
            continue
        # `sample_inputs` itself spends far longer on inspecting the stack.
        samples = list(info.sample_inputs_func(info, "cpu", dtype, dtype.is_floating_point and info.supports_autograd))
        for sample in random.Random(SEED).sample(samples, min(count, len(samples))):
            try:
                check_sample(info.op, (sample.input, *sample.args), sample.kwargs)
                compared += 1
            except NotComparableError:
                continue
            except Exception as error:
                error.add_note(f"{dtype} {sample.summary()}")
                raise
    if not compared:
        pytest.skip("its samples are random, complex, sparse or of a shape that depends on values")
