"""ResNet-18 (He et al., 2016) with GroupNorm (Wu and He, 2018), as BatchNorm mixes examples.

Except for `output`, its layers have torchvision's names, so that weights saved under those fit.
"""

from collections import OrderedDict

import torch
from torch import nn

_GROUPS = 32


class _Block(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        stride = filters // inputs
        self.conv1 = nn.Conv2d(inputs, filters, 3, stride, padding=1, bias=False)
        self.bn1 = nn.GroupNorm(_GROUPS, filters)
        self.conv2 = nn.Conv2d(filters, filters, 3, padding=1, bias=False)
        self.bn2 = nn.GroupNorm(_GROUPS, filters)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, filters, 1, stride, bias=False))
            self.downsample.append(nn.GroupNorm(_GROUPS, filters))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(values)).relu()))
        return torch.relu(residual + self.downsample(values))


def resnet18(channels: int, outputs: int) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False),
        bn1=nn.GroupNorm(_GROUPS, 64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, stride=2, padding=1),
    )
    for index, (inputs, filters) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{index}"] = nn.Sequential(_Block(inputs, filters), _Block(filters, filters))
    layers.update(
        avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), output=nn.Linear(512, outputs)
    )
    return nn.Sequential(layers)
