"""A forward pass of BERT, ViT and GPT-2, accelerated, against the same model. Each is in bf16, with random weights."""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import figures
import torch
import transformers
from wall_time import race

import tiletune

DEVICE = "cuda"
TOLERANCE = 0.05


def compare(name: str, make: Callable[[], Any], x: torch.Tensor, tokens: int) -> None:
    with torch.device(DEVICE):
        model = make().bfloat16().eval()
    plain = copy.deepcopy(model)
    tiletune.torch.accelerate(model, tokens)
    with torch.no_grad():
        ours, theirs = (each(x)[0].float() for each in (model, plain))
        if not (ours - theirs).norm() < TOLERANCE * theirs.norm():
            raise SystemExit(f"{name} gives another result once it is accelerated")
        race(name, [partial(model, x), partial(plain, x)], 4)


def main() -> None:
    ids = torch.randint(1000, (8, 1024), device=DEVICE)
    images = torch.randn(64, 3, 224, 224, device=DEVICE, dtype=torch.bfloat16)
    bert = partial(transformers.BertModel, transformers.BertConfig(), add_pooling_layer=False)
    vit = partial(transformers.ViTModel, transformers.ViTConfig(), add_pooling_layer=False)
    gpt = partial(transformers.GPT2LMHeadModel, transformers.GPT2Config(use_cache=False))
    compare("BERT-base, 8 x 384 tokens", bert, ids[:, :384].contiguous(), 8 * 384)
    compare("ViT-B/16, 64 images", vit, images, 64 * 197)
    compare("GPT-2, 8 x 1024 tokens", gpt, ids, ids.numel())


if __name__ == "__main__":
    with figures.recording(argparse.ArgumentParser(description=__doc__)):
        main()
