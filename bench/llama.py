"""An accelerated Llama against the same model in the same mode: decoding, prefill, and a training step.

It is Hugging Face's, with 8 layers of Llama-3-8B's sizes and random weights, and needs about 50 GB for training.
"""

import argparse
import copy
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import figures
import torch
import transformers
from wall_time import ROUNDS, WARM_UPS, race

import tiletune

CONFIG = transformers.LlamaConfig(
    hidden_size=4096,
    intermediate_size=14336,
    num_key_value_heads=8,
    num_hidden_layers=8,
    vocab_size=128256,
    max_position_embeddings=8192,
)
DEVICE = "cuda"
MOST_TOKENS = 8192
PROMPT_LENGTH = 128
TRAINING_BATCH = (2, 2048)
STEPS_IN_A_ROUND = 20


def twins(dtype: torch.dtype) -> tuple[Any, Any]:
    """Two models that share their weights."""
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(CONFIG, dtype=dtype)
    return model, copy.deepcopy(model, {id(each): each for each in model.parameters()})


def token_ids(batch: int, length: int) -> torch.Tensor:
    return torch.randint(CONFIG.vocab_size, (batch, length), device=DEVICE)


def decoder(model: Any, batch: int, is_compiled: bool) -> Callable[[], object]:
    """Each call decodes one more token of each sequence."""
    if is_compiled:
        length = PROMPT_LENGTH + WARM_UPS + ROUNDS * STEPS_IN_A_ROUND
        cache = transformers.StaticCache(config=CONFIG, max_cache_len=length)
    else:
        cache = transformers.DynamicCache(config=CONFIG)
    # The cache goes by position, since its keyword differs between versions of transformers.
    model(token_ids(batch, PROMPT_LENGTH), None, None, cache, logits_to_keep=1)
    step = torch.compile(model, mode="reduce-overhead", fullgraph=True, dynamic=False) if is_compiled else model
    return partial(step, token_ids(batch, 1), None, None, cache)


def race_decoders(models: Sequence[Any], batch: int, is_compiled: bool, weights: str | None = None) -> None:
    torch.compiler.reset()
    if not is_compiled:
        # Attention builds a plan for each new length, which would cost only the first model to meet it.
        rehearse = decoder(models[1], batch, is_compiled)
        for _ in range(WARM_UPS + ROUNDS * STEPS_IN_A_ROUND):
            rehearse()
    title = f"Llama decoding, batch {batch}, {'reduce-overhead' if is_compiled else 'eager'}"
    title += f", {weights} weights against bf16" if weights else ""
    race(title, [decoder(model, batch, is_compiled) for model in models], STEPS_IN_A_ROUND)


def decode(models: Sequence[Any], weights: str | None) -> None:
    for is_compiled in (False, True):
        for batch in (1, 16):
            race_decoders(models, batch, is_compiled, weights)


def prefill(models: Sequence[Any], tokens: int, weights: str | None) -> None:
    title, gains = "Llama prefill" + (f", {weights} weights against bf16" if weights else ""), []
    for length in sorted(random.Random(0).sample(range(1, tokens + 1), min(20, tokens))):
        ids = token_ids(1, length)
        gains.append(
            race(title, [partial(model, ids, logits_to_keep=1) for model in models], 2, key=f"{length} tokens")
        )
    print(f"prefill: mean {statistics.geometric_mean(gains):.3f} x, least {min(gains):.3f} x")


def logits_error(models: Sequence[Any]) -> float:
    ids = token_ids(1, PROMPT_LENGTH)
    ours, theirs = (model(ids).logits.float() for model in models)
    return float((ours - theirs).norm() / theirs.norm())


def infer(open_tuner: Callable[[], tiletune.Tuner], parts: Sequence[str], tokens: int, quantize: Any) -> None:
    models = [model.eval() for model in twins(torch.bfloat16)]
    for title in (f"`accelerate` to {quantize}",) if quantize else ("`accelerate`", "`accelerate` again"):
        started = time.perf_counter()
        report = tiletune.torch.accelerate(models[0], (1, tokens), quantize=quantize, tuner=open_tuner())
        figures.record(title, (time.perf_counter() - started) * 1e6)
    print(report)
    with torch.no_grad():
        if quantize:
            print(f"with these random weights, the logits change by {logits_error(models):.1%}", flush=True)
        if "decode" in parts:
            decode(models, quantize)
        if "latency" in parts:
            race_decoders(models, 1, True, quantize)
        if "prefill" in parts:
            prefill(models, tokens, quantize)


def train(tuner: tiletune.Tuner) -> None:
    models, ids = twins(torch.float32), token_ids(*TRAINING_BATCH)
    optimizer = torch.optim.SGD(models[0].parameters(), lr=1e-6)
    with torch.autocast(DEVICE, dtype=torch.bfloat16):
        print(tiletune.torch.accelerate(models[0], ids.numel(), train=True, tuner=tuner))

    def step(model: Any) -> None:
        with torch.autocast(DEVICE, dtype=torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    race(
        f"Llama training step under autocast, {ids.numel()} tokens",
        [partial(step, model.train()) for model in models],
        1,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["decode", "prefill", "train"]
    latency = "latency is the part of decode at batch 1 with reduce-overhead"
    parser.add_argument("--only", nargs="+", choices=[*parts, "latency"], default=parts, help=latency)
    parser.add_argument("--quantize", nargs="+", choices=["fp8", "int4"], help="each against bf16, with no training")
    parser.add_argument("--tokens", type=int, default=MOST_TOKENS, help="the most that inference is tuned for")
    parser.add_argument("--budget", type=float, default=10, help="seconds of tuning for each problem")
    parser.add_argument("--db", help="a tuning database; by default an empty one")

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    with figures.recording(parser) as arguments, tempfile.TemporaryDirectory() as folder:
        open_tuner = partial(tiletune.Tuner, arguments.db or f"{folder}/llama.db", budget_s=arguments.budget)
        if {*arguments.only} - {"train"}:
            for quantize in arguments.quantize or [None]:
                infer(open_tuner, arguments.only, arguments.tokens, quantize)
        if "train" in arguments.only and not arguments.quantize:
            train(open_tuner())


if __name__ == "__main__":
    main()
