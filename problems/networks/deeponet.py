"""An operator network, which maps a heat source f to the temperature u of -u'' + u^3 = f. It needs no solved examples.

The sources of a family train it. The branch sees each source only at its sensors, and the trunk sees only x (Lu, Jin,
Pang, Zhang and Karniadakis, Learning nonlinear operators via DeepONet, 2021).
"""

import torch
from torch import nn

import symnn

PROBLEM = """
domain x in [0, 1]
unknown u(x)
param a in [-4, 4], b in [-4, 4], c in [-4, 4]
let f = a + b*cos(pi*x) + c*cos(2*pi*x)
-u'' + u^3 = f
u = 0 on boundary
train tolerance = 1e-3, points = 600
"""
SENSORS = torch.linspace(0, 1, 5, dtype=torch.float64)


class DeepONet(nn.Module):
    def __init__(self, rank=5):
        super().__init__()
        self.modes = nn.Buffer(torch.cos(torch.pi * torch.arange(3)[:, None] * SENSORS))
        self.branch = nn.Sequential(nn.Linear(len(SENSORS), 10), nn.Tanh(), nn.Linear(10, rank))
        self.trunk = nn.Sequential(nn.Linear(1, 10), nn.Tanh(), nn.Linear(10, rank))

    def operator(self, sensed, x):
        return x * (1 - x) * (self.branch(sensed / 16) * self.trunk(4 * x - 2)).sum(1, keepdim=True)

    def forward(self, points):
        """The columns are x, and then the family's parameters."""
        return self.operator(points[:, 1:] @ self.modes, points[:, :1])


torch.manual_seed(0)
net = DeepONet()
solution = symnn.solve(PROBLEM, network=net)
print(solution)

# The trained module now takes a source by its samples. The estimate covers those of the family.
source = 4 * torch.sin(torch.pi * SENSORS) ** 2
middle = net.operator(source[None], SENSORS.new_tensor([[0.5]])).item()
print(f"u(0.5) = {middle:.4f} for f = 4 sin(pi x)^2")
