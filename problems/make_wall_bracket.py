"""Writes wall_bracket.step: an angle in mm, with a fillet in its corner, a hole for a pin, and two named faces."""

from pathlib import Path

from netgen import occ

angle = occ.Box((0, 0, 0), (8, 24, 40)) + occ.Box((0, 0, 0), (60, 24, 8))
angle = angle.MakeFillet([angle.edges.Nearest((8, 12, 8))], 8)
bore = occ.Cylinder((46, 12, -1), occ.Z, r=6, h=10)
bore.faces.name = "bore"
bracket = angle - bore
bracket.faces.Min(occ.X).name = "wall"
bracket.WriteStep(str(Path(__file__).with_name("wall_bracket.step")))
