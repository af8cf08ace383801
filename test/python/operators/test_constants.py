"""Pieces of constants, and whole graphs on one device."""

import pytest
import shardwise as sw
import torch
from running import cut, run_graph
from shardwise.torch.operators import Constant, job
from test_workspace import Meter

STORED = {"table": torch.arange(12.0).view(3, 4)}


def finish_with(builder, constant):
    """A graph that multiplies an input by the constant, and the constant's number."""
    x = builder.add_input("x", constant.shape)
    builder.add_output(builder.apply(sw.ElementBinaryAttrs("mul"), [x, constant]), "y")
    graph = builder.finish()
    return graph, next(number for number, tensor in enumerate(graph.tensors) if tensor.step != sw.NO_STEP)


def make_causal_mask(size):
    builder = sw.GraphBuilder()
    positions = builder.make_range(size, "i64")
    is_seen = builder.apply(sw.ElementBinaryAttrs("less_equal"), [positions, builder.reshape(positions, (size, 1))])
    ends = [builder.make_filled(sw.TensorShape((), "f32"), value) for value in (0, -torch.inf)]
    return finish_with(builder, builder.apply(sw.WhereAttrs(), [is_seen, *ends]))


def test_a_piece_of_a_mask_too_large_to_make(monkeypatch):
    graph, mask = make_causal_mask(1 << 17)
    monkeypatch.setattr(job, "CHUNK_ELEMENTS", 1 << 18)
    rows = [(0, 8), (100_000, 100_008)]
    with Meter([]) as meter:
        piece = Constant(graph, mask, sw.Region([rows, (0, 1 << 17)]), "cpu").make(None)
    assert (piece == 0).sum(1).tolist() == [row + 1 for run in rows for row in range(*run)]
    assert meter.peak < 1.5 * piece.nbytes


@pytest.mark.parametrize("ranges", [[(0, 3), (0, 4)], [(1, 3), [(0, 1), (2, 4)]], [(3, 3), (0, 4)]], ids=str)
def test_every_kind_of_step(ranges):
    builder = sw.GraphBuilder()
    total = builder.apply(sw.CumulativeSumAttrs(1), [builder.make_stored("f32[3, 4]", "table")])
    for term in (
        builder.make_range(4, "f32", 0.5, 2),
        builder.make_constant("f32[3, 1]", [1, 5, 9]),
        builder.make_filled("f32[3, 4]", 7),
    ):
        total = builder.apply(sw.ElementBinaryAttrs("add"), [total, term])
    whole = STORED["table"].cumsum(1) + torch.arange(0.5, 8, 2) + torch.tensor([[1], [5], [9]]) + 7
    region = sw.Region(ranges)
    assert torch.equal(Constant(*finish_with(builder, total), region, "cpu").make(STORED.get), cut(whole, region))


def test_a_stored_constant_of_another_shape():
    builder = sw.GraphBuilder()
    graph, table = finish_with(builder, builder.make_stored("f32[2, 4]", "table"))
    with pytest.raises(sw.Error, match="'table' has the sizes"):
        Constant(graph, table, sw.Region([(0, 2), (0, 4)]), "cpu").make(STORED.get)


def test_a_graph_runs_forward_and_backward():
    builder = sw.GraphBuilder()
    graph, _ = finish_with(builder, builder.make_stored("f32[3, 4]", "table"))
    x, g = torch.randn(2, 3, 4)
    outputs, gradients = run_graph(graph, {"x": x}, STORED.get, output_gradients={"y": g})
    torch.testing.assert_close((outputs, gradients), ({"y": x * STORED["table"]}, {"x": g * STORED["table"]}))
