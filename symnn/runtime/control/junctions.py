"""Ends the tiles of a line exactly where a control meets its bounds.

The solver cuts there only while its indicators ask for it. A cut from an earlier fit leaves a sliver that no Gauss
point sees, in either of the two solves, so that the uncertainties would miss its share.
"""

from __future__ import annotations

import numpy as np
import torch

from symnn.runtime.hp.adapt.switches import MOST_CUTS, switch_places
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.quadrature import grid_boxes
from symnn.runtime.result import Network

SLIVER = 1e-8  # of the range: beside a kink, a narrower one adds its square, which is round-off


@torch.no_grad()
def cut_at_junctions(network: Network, sliver: float = SLIVER) -> TiledNetwork | None:
    """The same function on tiles that end there, or None if they do already."""
    if not isinstance(network, TiledNetwork) or (space := network.space).dim > 1:
        return None
    mesh, state, margin = space.mesh, (space, network.weights.detach()), sliver * space.domain.size[0]
    places = switch_places(state, mesh.lo[:, 0] + margin, mesh.hi[:, 0] - margin, MOST_CUTS)
    if not len(places):
        return None
    edges = np.unique([*mesh.lo.flat, *mesh.hi.flat, *places])
    finer = FunctionSpace(Mesh(mesh.domain, *grid_boxes([edges])), space.degree, space.device)
    return TiledNetwork(finer, transfer(*state, finer))
