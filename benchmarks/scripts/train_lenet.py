"""What `nnspec train` does for LeNet, in PyTorch: python -m benchmarks.scripts.train_lenet DATA EPOCHS OUT

The data stays in memory with no DataLoader, the layout is channels-last and the optimizer is fused.
Like `nnspec train --json`, it prints a history.
"""

import gzip
import json
import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BATCH = 64
VALIDATION = 0.2
WARMUP = 0.1
SMOOTHING = 0.1


def read_idx(path: Path, header_bytes: int) -> Tensor:
    return torch.frombuffer(bytearray(gzip.decompress(path.read_bytes())), dtype=torch.uint8, offset=header_bytes)


def lenet() -> nn.Sequential:
    features = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU()]
    head = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return nn.Sequential(*features, nn.MaxPool2d(2), nn.Flatten(), *head)


def main(data: Path, epochs: int, out: Path) -> None:
    torch.manual_seed(0)
    images = read_idx(data / "train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28).float()
    labels = read_idx(data / "train-labels-idx1-ubyte.gz", 8).long()
    spread, mean = torch.std_mean(images)
    images = images.sub_(mean).div_(spread).to(memory_format=torch.channels_last)
    held_out, kept = torch.randperm(len(images)).tensor_split([int(VALIDATION * len(images))])

    model, steps = lenet(), epochs * math.ceil(len(kept) / BATCH)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=0.0005, fused=True)

    def share_of_rate(step: int) -> float:
        done = (step + 1) / steps
        return done / WARMUP if done < WARMUP else (1 + math.cos(math.pi * (done - WARMUP) / (1 - WARMUP))) / 2

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_rate)
    history, best = [], math.inf
    for _ in range(epochs):
        for rows in kept[torch.randperm(len(kept))].split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(images[rows]), labels[rows], label_smoothing=SMOOTHING).backward()
            optimizer.step()
            schedule.step()
        with torch.inference_mode():
            logits = torch.cat([model(images[rows]) for rows in held_out.split(256)])
        loss = F.cross_entropy(logits, labels[held_out], label_smoothing=SMOOTHING).item()
        history.append({"val_loss": loss, "val_accuracy": (logits.argmax(1) == labels[held_out]).float().mean().item()})
        if loss < best:
            best = loss
            torch.save(model.state_dict(), out)
    print(json.dumps({"history": history}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
