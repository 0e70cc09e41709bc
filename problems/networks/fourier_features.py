"""A slow wave and one fifteen times faster. A plain perceptron misses the fast one, and Fourier features find it.

The network follows Wang, Wang and Perdikaris, On the eigenvector bias of Fourier feature networks, 2021.
"""

import torch
from torch import nn

import symnn

PROBLEM = """
domain x in [0, 1]
unknown u(x)
let waves = sin(2*pi*x) + 0.1*sin(30*pi*x)
u'' - u^3 = diff(waves, x, 2) - waves^3
u = 0 on boundary
exact u = waves
train points = 400, tolerance = 1e-6
"""


class FourierFeatures(nn.Module):
    def __init__(self, count=32, highest=120.0, width=4):
        super().__init__()
        self.frequencies = nn.Buffer(highest * (torch.arange(count) + torch.rand(count))[None] / count)
        self.hidden = nn.Sequential(nn.Linear(2 * count, width), nn.Tanh())
        self.output = nn.Linear(2 * count + width, 1)

    def forward(self, x):
        features = torch.cat([torch.sin(x @ self.frequencies), torch.cos(x @ self.frequencies)], 1)
        return self.output(torch.cat([features, self.hidden(features)], 1))


torch.manual_seed(0)
solution = symnn.solve(PROBLEM, network=FourierFeatures())
print(solution)
