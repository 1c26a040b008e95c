"""specs/finetune.nn reads timm's ResNet-18 as PyTorch does."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from export_helpers import interpreted

import nnspec
from nnspec.bundled_files import SPECS

torch = pytest.importorskip("torch")
from safetensors.torch import load_file, save_file  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

PUBLISHED = Path(os.environ.get("NNSPEC_RESNET18", SPECS / "data/resnet18/model.safetensors")).resolve()


class Block(nn.Module):
    def __init__(self, before, width):
        super().__init__()
        stride = width // before
        self.conv1, self.bn1 = nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With timm's and torchvision's names."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def ours(weights, size):
    """The shipped spec, with ImageNet's own last layer and no softmax."""
    text = (SPECS / "finetune.nn").read_text("utf-8").replace("skip=[fc], ", "")
    Path("whole.nn").write_text(text.replace("dense(classes) as fc -> softmax", "dense(1000) as fc"), "utf-8")
    shutil.copy(SPECS / "resnet_blocks.nn", ".")
    Path("data/resnet18").mkdir(parents=True)
    shutil.copy(weights, "data/resnet18/model.safetensors")
    return nnspec.load("whole.nn", overrides={"size": size})


def theirs(weights, x):
    module = ResNet18()
    module.load_state_dict(load_file(weights))
    with torch.no_grad():
        return module.eval()(torch.tensor(x)).numpy()


def test_every_name_finds_its_step():
    torch.manual_seed(0)
    state = ResNet18().state_dict()
    save_file(
        {name: v + torch.rand(v.shape) / 5 if v.ndim == 1 else v for name, v in state.items()}, "drawn.safetensors"
    )
    x = np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)
    (found,) = interpreted(ours("drawn.safetensors", 32), {"image": x})
    np.testing.assert_allclose(found, theirs("drawn.safetensors", x), atol=1e-5)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="download it as specs/finetune.nn says, or set NNSPEC_RESNET18")
def test_the_published_weights_give_pytorchs_logits():
    x = np.random.default_rng(0).standard_normal((3, 3, 224, 224), np.float32)
    np.testing.assert_allclose(ours(PUBLISHED, 224).forward(x), theirs(PUBLISHED, x), rtol=0, atol=1e-4)
