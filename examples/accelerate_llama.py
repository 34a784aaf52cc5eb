"""Accelerates a Hugging Face Llama, checks its logits, and times it. It needs `pip install transformers`.

The weights are random, so nothing is downloaded. With `from_pretrained` in place of `from_config`, they are real.
"""

import copy
import time

import torch
import transformers

import tiletune

CONFIG = transformers.LlamaConfig(
    hidden_size=4096, intermediate_size=14336, num_key_value_heads=8, num_hidden_layers=4, vocab_size=128256
)
DEVICE = "cuda"
LENGTHS = (1, 16, 300, 2048)


def time_ms(model: torch.nn.Module, ids: torch.Tensor) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(10):
        model(ids)
    torch.cuda.synchronize()
    return (time.perf_counter() - started) * 100


def main() -> None:
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16).eval()
    plain, exact = copy.deepcopy(model), copy.deepcopy(model).float()

    report = tiletune.torch.accelerate(model, tokens=(1, max(LENGTHS)))
    print(report)

    with torch.no_grad():
        for length in LENGTHS:
            ids = torch.randint(CONFIG.vocab_size, (1, length), device=DEVICE)
            logits = exact(ids).logits
            error, torch_error = (float((each(ids).logits - logits).norm() / logits.norm()) for each in (model, plain))
            if not error <= 1.5 * torch_error:
                raise SystemExit(f"the logits' relative error is {error:.1e}, where PyTorch's is {torch_error:.1e}")
            rounds = [(time_ms(model, ids), time_ms(plain, ids)) for _ in range(3)]
            ours_ms, torch_ms = map(min, zip(*rounds, strict=True))
            print(f"{length:5} tokens: {ours_ms:.2f} ms, PyTorch {torch_ms:.2f} ms, {torch_ms / ours_ms:.2f} x")


if __name__ == "__main__":
    main()
