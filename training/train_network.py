"""Train the network that finds the wall, on simulated slices only, and write its weights into the library.

    pip install torch numpy scipy
    python -m training.train_network

Run it from the repository's root. PyTorch is needed for nothing else.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from CardiacFiberLib.segmentation.network import CAVITY, SEPTUM, SOLID, WEIGHTS_FILE, WIDTHS
from training.slices.canvas import SIZE
from training.slices.examples import draw_example

BATCH = 16
CROP = 48
POOL = 6000
"""The examples that are kept. Each step replaces one, so that each is seen about `BATCH` times, turned or mirrored."""

_KERNEL_RMS = 0.08


class Network(nn.Module):
    """The layers of `segmentation.network.predict`, with the batch normalisation that is later folded into them."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        for level, (before, width) in enumerate(zip((7, *WIDTHS), WIDTHS, strict=False)):
            self._add(f"down{level}a", before, width, stride=2 if level else 1)
            self._add(f"down{level}b", width, width)
            if level:
                self._add(f"narrow{level - 1}", width, before, side=1)
                self._add(f"up{level - 1}a", before, before)
                self._add(f"up{level - 1}b", before, before)
        self._add("bottom_a", WIDTHS[-1], WIDTHS[-1])
        self._add("bottom_b", WIDTHS[-1], WIDTHS[-1])
        self.answer = nn.Conv2d(WIDTHS[0], 4, 1)

    def _add(self, name: str, before: int, after: int, side: int = 3, stride: int = 1) -> None:
        convolution = nn.Conv2d(before, after, side, stride, side // 2, bias=False)
        self.layers[name] = nn.Sequential(
            convolution, nn.BatchNorm2d(after, momentum=0.02), *([nn.ReLU(True)] if side > 1 else [])
        )

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        layers, skipped = self.layers, []
        for level in range(len(WIDTHS)):
            values = layers[f"down{level}b"](layers[f"down{level}a"](values))
            skipped.append(values)
        values = layers["bottom_b"](layers["bottom_a"](values)) + skipped.pop()
        for level in reversed(range(len(WIDTHS) - 1)):
            values = functional.interpolate(layers[f"narrow{level}"](values), scale_factor=2.0) + skipped.pop()
            values = layers[f"up{level}b"](layers[f"up{level}a"](values))
        return self.answer(values)

    def resume(self, path: Path, inputs: torch.Tensor) -> None:
        """Take the weights that `export` wrote. Each normalisation is set to change nothing for inputs like these."""
        with np.load(path) as stored:
            arrays = {name: torch.from_numpy(stored[name]).float() for name in stored.files}

        def undo(norm: nn.Module, values: tuple[torch.Tensor]) -> None:
            variance, mean = torch.var_mean(values[0], (0, 2, 3))
            norm.weight.copy_((variance + norm.eps).sqrt())
            norm.bias += mean

        with torch.no_grad():
            self.answer.weight.copy_(arrays["answer.kernel"].permute(3, 2, 0, 1))
            self.answer.bias.copy_(arrays["answer.bias"])
            for name, layer in self.layers.items():
                layer[0].weight.copy_(arrays[f"{name}.kernel"].permute(3, 2, 0, 1))
                layer[1].bias.copy_(arrays[f"{name}.bias"])
            hooks = [layer[1].register_forward_pre_hook(undo) for layer in self.layers.values()]
            self(inputs)
            # The normalisation undoes a kernel's scale, but the optimiser's steps are relative to it.
            for kernel in (layer[0].weight for layer in self.layers.values()):
                kernel *= _KERNEL_RMS / (kernel.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-4)
        for hook in hooks:
            hook.remove()

    def export(self, path: Path) -> None:
        """Write half-precision kernels (side, side, in, out) and biases."""
        self.eval()
        folded = {name: nn.utils.fuse_conv_bn_eval(layer[0], layer[1]) for name, layer in self.layers.items()}
        arrays = {}
        for name, layer in {**folded, "answer": self.answer}.items():
            arrays[f"{name}.kernel"] = layer.weight.detach().permute(2, 3, 1, 0).half().numpy()
            arrays[f"{name}.bias"] = layer.bias.detach().half().numpy()
        np.savez_compressed(path, **arrays)


def augment(example: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Crop, mirror and transpose the inputs and targets (11, SIZE, SIZE), and their tensor components with them."""
    row, column = rng.integers(SIZE - size + 1, size=2)
    example = example[:, row : row + size, column : column + size].copy()
    if rng.random() < 0.5:
        example = example[:, :, ::-1]
        example[[4, 5]] *= -1
    if rng.random() < 0.5:
        example = example[:, ::-1]
        example[[4, 6]] *= -1
    if rng.random() < 0.5:
        example = example.transpose(0, 2, 1)
        example[3] *= -1
        example[[5, 6]] = example[[6, 5]]
    if rng.random() < 0.5:
        example[[5, 6]] *= -1
    return example


def loss_of(answers: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the weighted cross-entropy. The septum counts only in the wall."""
    errors = functional.binary_cross_entropy_with_logits(answers, targets, reduction="none")
    weights = torch.ones_like(targets) * torch.tensor([1.6, 1.2, 0.25, 0.6])[:, None, None]
    weights[:, SEPTUM] *= targets[:, SOLID] - targets[:, CAVITY]
    return (weights.clamp(min=0) * errors).mean() * 100


def train(network: Network, steps: int, rate: float, seed: int, out: Path) -> None:
    rng = np.random.default_rng(seed)
    optimiser = torch.optim.AdamW(network.parameters(), rate, betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    pool = np.empty((POOL, 11, SIZE, SIZE), np.float32)
    drawn, losses = 0, []
    for step in range(steps):
        while drawn < 1000 + step:
            pool[drawn % POOL] = np.concatenate(draw_example(rng))
            drawn += 1
        done = step / steps
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1, 1.2 * (1 - done))
        # The last steps learn with the normalisation as it is exported. Its chance errors would shift every surface.
        network.train(done < 0.8)
        # Crops are cheaper. Whole slices teach that the heart need not be near an edge.
        size = SIZE if step % 4 == 0 else CROP
        chosen = rng.integers(min(drawn, POOL), size=BATCH)
        batch = torch.from_numpy(np.stack([augment(pool[index], size, rng) for index in chosen]))
        with torch.autocast("cpu", torch.bfloat16):
            answers = network(batch[:, :7].contiguous(memory_format=torch.channels_last))
        loss = loss_of(answers.float().contiguous(), batch[:, 7:])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        losses.append(loss.item())
        if (step + 1) % 500 == 0 or step + 1 == steps:
            print(f"step {step + 1}: loss {np.mean(losses[-500:]):.3f}", flush=True)
            network.export(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--rate", type=float, default=4e-3, help="the highest learning rate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE)
    parser.add_argument("--resume", type=Path, help="weights to start from")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_flush_denormal(True)
    network = Network().to(memory_format=torch.channels_last)
    if args.resume:
        rng = np.random.default_rng(args.seed)
        network.resume(args.resume, torch.from_numpy(np.stack([draw_example(rng)[0] for _ in range(64)])))
    train(network, args.steps, args.rate, args.seed, args.out)


if __name__ == "__main__":
    main()
