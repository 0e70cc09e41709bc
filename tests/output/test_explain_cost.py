"""The cost of an explanation does not grow with how often a part recurs."""

import sympy as sp

from symnn.output.explain_notation import Text


def test_a_recurring_part_is_spelled_once():
    spelled = []

    class Counting(Text):
        def name(self, name):
            spelled.append(name)
            return name

    a, b, *others = sp.symbols("a:f")
    assert Counting()(sum(each / (a + b) for each in others)).count("(a + b)") == 4
    assert spelled.count("a") == 1
