"""The examples and the guide run as they are written."""

import contextlib
import os
import pathlib
import re
import socket

import pytest
import shardwise.torch as swt
import torch
import torch.distributed.run
import trained_models as models
import transformers.models.llama.modeling_llama  # noqa: F401  The forked ranks inherit it.

ROOT = pathlib.Path(__file__).resolve().parents[3]


@pytest.fixture(autouse=True)
def skip_measuring(monkeypatch):
    """It takes seconds, and has a test of its own."""
    monkeypatch.setattr(swt, "measure_cluster", models.make_cluster)


def find_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_learns(output):
    losses = [float(loss) for loss in re.findall(r"^step \d+: loss (\S+)", output, re.MULTILINE)]
    assert "2 devices" in output and losses[-1] < 0.7 * losses[0], output


def run_as_rank(rank, code, port, folder):
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), RANK=str(rank), WORLD_SIZE="2")
    os.chdir(folder)
    torch.set_num_threads(1)
    with open(f"output{rank}", "w") as output, contextlib.redirect_stdout(output):
        exec(code, {"__name__": "__main__"})


def run_on_two_ranks(code, folder):
    """Forked ranks need not import PyTorch again."""
    torch.multiprocessing.start_processes(run_as_rank, (code, find_port(), folder), 2, start_method="fork")
    return (folder / "output0").read_text()


def test_the_guide(tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/pytorch.md").read_text(), re.MULTILINE | re.DOTALL)
    check = "print(torch.equal(resumed.net[0].weight.full_tensor(), model.net[0].weight.full_tensor()))"
    assert run_on_two_ranks("\n".join([*blocks, check]), tmp_path) == "True\n"
    assert (tmp_path / "llama" / "model.safetensors").exists()


def test_the_llama(tmp_path):
    assert_learns(run_on_two_ranks((ROOT / "examples/train_llama.py").read_text(), tmp_path))


def run_as_node(node, port, folder):
    options = f"--nnodes 2 --node-rank {node} --nproc-per-node 1 --master-addr 127.0.0.1 --master-port {port}"
    program = [str(ROOT / "examples/train_unet.py"), "--size", "96"]
    torch.set_num_threads(1)
    with open(folder / f"output{node}", "w", buffering=1) as output, contextlib.redirect_stdout(output):
        torch.distributed.run.main([*options.split(), "--start-method", "fork", "--run-path", *program])


def test_the_unet_on_two_torchrun_nodes(tmp_path):
    torch.multiprocessing.start_processes(run_as_node, (find_port(), tmp_path), 2, start_method="fork")
    assert_learns((tmp_path / "output0").read_text())
