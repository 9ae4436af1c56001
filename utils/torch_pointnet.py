"""PointNet as one would plainly write it in PyTorch: a peer for the benchmark."""

import itertools

import torch
from torch import nn


def _convs(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(nn.Sequential(nn.Conv1d(a, b, 1), nn.BatchNorm1d(b, 1e-3), nn.ReLU(True)) for a, b in pairs))


def _head(outputs: int, drop: float) -> nn.Sequential:
    blocks = [
        nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b, 1e-3), nn.ReLU(True), nn.Dropout(drop))
        for a, b in ((1024, 512), (512, 256))
    ]
    return nn.Sequential(*blocks, nn.Linear(256, outputs))


class TransformNet(nn.Module):
    def __init__(self, K: int) -> None:
        super().__init__()
        self.K, self.convs, self.head = K, _convs(K, 64, 128, 1024), _head(K * K, 0.0)
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, net: torch.Tensor) -> torch.Tensor:
        return self.head(self.convs(net).max(dim=2).values).view(-1, self.K, self.K) + torch.eye(self.K)


class TorchPointNet(nn.Module):
    """[B, N, 3] -> logits [B, 40], and the penalty."""

    def __init__(self) -> None:
        super().__init__()
        self.input_net, self.feature_net = TransformNet(3), TransformNet(64)
        self.early, self.late, self.head = _convs(3, 64, 64), _convs(64, 64, 128, 1024), _head(40, 0.3)

    def forward(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        net = points.transpose(1, 2)
        net = self.early(self.input_net(net).transpose(1, 2) @ net)
        transform = self.feature_net(net)
        logits = self.head(self.late(transform.transpose(1, 2) @ net).max(dim=2).values)
        error = transform @ transform.transpose(1, 2) - torch.eye(64)
        return logits, 0.016 * error.square().sum(dim=(1, 2)).mean()
