"""The models that the benchmarks train. Each returns its loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import torchvision
import transformers
from torch import Tensor, nn


class Workload(NamedTuple):
    model: nn.Module
    inputs: tuple[Tensor, Tensor]
    #: The class of the modules that FSDP2 gathers one at a time.
    blocks: type[nn.Module]


class WithLoss(nn.Module):
    def __init__(self, net: nn.Module, get_loss: Callable[[nn.Module, Tensor, Tensor], Tensor] | None = None) -> None:
        super().__init__()
        self.net, self.get_loss = net, get_loss

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.get_loss(self.net, x, y) if self.get_loss else F.cross_entropy(self.net(x), y)


def make_language_model(net: nn.Module, blocks: type[nn.Module], *dims: int) -> Workload:
    ids = torch.randint(8192, dims)
    return Workload(WithLoss(net, lambda net, x, y: net(input_ids=x, labels=y).loss), (ids, ids), blocks)


def make_llama(batch: int, length: int, **sizes: Any) -> Workload:
    net = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, use_cache=False))
    return make_language_model(net, type(net.model.layers[0]), batch, length)


def make_classifier(net: nn.Module, blocks: type[nn.Module], batch: int, side: int) -> Workload:
    return Workload(WithLoss(net), (torch.randn(batch, 3, side, side), torch.randint(1000, (batch,))), blocks)


def make_labeller(width: int, side: int) -> Workload:
    """Six convolutions that label each pixel of one image."""
    layers = (
        layer
        for reads in (3, *[width] * 4)
        for layer in (nn.Conv2d(reads, width, 3, padding=1), nn.GroupNorm(width // 4, width), nn.ReLU())
    )
    model = WithLoss(nn.Sequential(*layers, nn.Conv2d(width, 4, 1)))
    return Workload(model, (torch.randn(1, 3, side, side), torch.randint(4, (1, side, side))), nn.Conv2d)


def small_llm() -> Workload:
    """A Llama of 21 million parameters, on 2 sequences of 128 tokens."""
    return make_llama(
        2, 128, vocab_size=8192, hidden_size=512, intermediate_size=1408, num_attention_heads=8, num_hidden_layers=4
    )


def dense_layers() -> Workload:
    """AlexNet, which has 59 of its 61 million parameters in three dense layers, on 8 images."""
    return make_classifier(torchvision.models.alexnet(dropout=0), nn.Linear, 8, 224)


def resnet() -> Workload:
    """ResNet-18 on 16 images of 96 by 96. The plan normalises over the whole batch, and the peers over their halves."""
    net = torchvision.models.resnet18()
    return make_classifier(net, type(net.layer1[0]), 16, 96)


def large_image() -> Workload:
    return make_labeller(16, 768)


def many_small_layers() -> Workload:
    """100 blocks of a dense layer of width 64, a norm and an activation, on 64 samples."""
    layers = (layer for _ in range(100) for layer in (nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU()))
    return Workload(WithLoss(nn.Sequential(*layers)), (torch.randn(64, 64), torch.randint(64, (64,))), nn.Linear)


def llama_1b() -> Workload:
    """The sizes of Llama 3.2 1B, on 4 sequences of 2,048 tokens."""
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    sizes = {"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    return make_llama(4, 2048, **heads, **sizes, tie_word_embeddings=True)


def gpt2() -> Workload:
    """With its dropout, on 16 sequences of 1,024 tokens."""
    net = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
    return make_language_model(net, type(net.transformer.h[0]), 16, 1024)


def vit_b() -> Workload:
    net = torchvision.models.vit_b_16()
    return make_classifier(net, type(net.encoder.layers[0]), 256, 224)


def resnet50() -> Workload:
    net = torchvision.models.resnet50()
    return make_classifier(net, type(net.layer1[0]), 256, 224)


def huge_image() -> Workload:
    return make_labeller(64, 2048)


PLANNED = small_llm, dense_layers, resnet, large_image
DATA_PARALLEL = small_llm, dense_layers, many_small_layers
FOR_GPUS = llama_1b, gpt2, vit_b, resnet50, huge_image
