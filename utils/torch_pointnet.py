"""PointNet as one would plainly write it in PyTorch: a peer for the benchmark."""

import itertools

import torch
from torch import nn


def _convs(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(nn.Sequential(nn.Conv1d(a, b, 1), nn.BatchNorm1d(b, 1e-3), nn.ReLU(True)) for a, b in pairs))


def _head(outputs: int, drop: float, widths: tuple = (1024, 512, 256)) -> nn.Sequential:
    blocks = [
        nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b, 1e-3), nn.ReLU(True), nn.Dropout(drop))
        for a, b in itertools.pairwise(widths)
    ]
    return nn.Sequential(*blocks, nn.Linear(widths[-1], outputs))


class TransformNet(nn.Module):
    def __init__(self, K: int, convs: tuple = (64, 128, 1024), fcs: tuple = (512, 256)) -> None:
        super().__init__()
        self.K, self.convs, self.head = K, _convs(K, *convs), _head(K * K, 0.0, (1024, *fcs))
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, net: torch.Tensor) -> torch.Tensor:
        return self.head(self.convs(net).max(dim=2).values).view(-1, self.K, self.K) + torch.eye(
            self.K, device=net.device
        )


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
        return logits, _penalty(transform)


class TorchPartSeg(nn.Module):
    """[B, N, 4], with the category's number last -> logits [B, 50, N], and the penalty."""

    def __init__(self) -> None:
        super().__init__()
        self.input_net, self.feature_net = TransformNet(3, fcs=(128, 128)), TransformNet(128, convs=(256, 1024))
        self.convs, (first, second, third) = _convs(3, 64, 128, 128, 512, 2048), _convs(4944, 256, 256, 128)
        self.head = nn.Sequential(first, nn.Dropout(0.2), second, nn.Dropout(0.2), third, nn.Conv1d(128, 50, 1))

    def forward(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        net, outs = points[..., :3].transpose(1, 2), []
        net = self.input_net(net).transpose(1, 2) @ net
        for number, layer in enumerate(self.convs):
            if number == 3:
                net = (transform := self.feature_net(net)).transpose(1, 2) @ net
            outs.append(net := layer(net))
        whole = torch.cat([net.max(dim=2).values, nn.functional.one_hot(points[:, 0, 3].long(), 16)], dim=1)
        return self.head(torch.cat([*outs, whole[..., None].expand(-1, -1, net.shape[2])], dim=1)), _penalty(transform)


class TorchSemSeg(nn.Module):
    """[B, N, 9] -> logits [B, 13, N], and no penalty."""

    def __init__(self) -> None:
        super().__init__()
        self.convs, self.fcs = _convs(9, 64, 64, 64, 128, 1024), _head(1, 0.0, (1024, 256, 128))[:-1]
        self.head = nn.Sequential(_convs(1152, 512, 256), nn.Dropout(0.3), nn.Conv1d(256, 13, 1))

    def forward(self, points: torch.Tensor) -> tuple[torch.Tensor, float]:
        net = self.convs(points.transpose(1, 2))
        whole = self.fcs(net.max(dim=2).values)[..., None].expand(-1, -1, net.shape[2])
        return self.head(torch.cat([net, whole], dim=1)), 0.0


def _penalty(transform: torch.Tensor) -> torch.Tensor:
    error = transform @ transform.transpose(1, 2) - torch.eye(transform.shape[1], device=transform.device)
    return 0.016 * error.square().sum(dim=(1, 2)).mean()
