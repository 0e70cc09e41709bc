import numpy as np
import pytest
from fuzzy_models import RandomModel, decision


def with_weight(model, place, value):
    weights, siblings = model.stated.copy(), model.span(model.places[place][0])
    weights[siblings] *= (1 - value) / (1 - weights[place])
    weights[place] = value
    return weights


@pytest.mark.parametrize(("seed", "alternatives"), [(0, 4), (1, 6), (2, 150), (3, 150)])
def test_switches_agree_with_a_scan_of_every_weight(seed, alternatives):
    model = RandomModel.draw(np.random.default_rng(seed), alternatives)
    built = decision(model.text())
    found = {(each["node"], each["input"]): each for each in built.robustness(built.stated)["switches"]}
    winner, grid = model.scores(model.stated).argmax(), np.linspace(0, 1, 201)
    assert found
    for place, key in enumerate(model.places):
        losing = [value for value in grid if model.scores(with_weight(model, place, value)).argmax() != winner]
        assert bool(losing) == (key in found)
        if losing:
            nearest = min(abs(value - model.stated[place]) for value in losing)
            assert nearest - 0.005 <= abs(found[key]["change"]) <= nearest
            scores = model.scores(with_weight(model, place, found[key]["weight"]))
            assert scores[int(found[key]["winner"][1:])] == pytest.approx(scores[winner], abs=1e-8)


def test_win_shares_are_the_volumes_of_the_weights_that_win():
    text = "alternatives a, b, twin, c\nmembership x = [1, 0, 0, 0], y = [0, 0.5, 0.5, 0]\nfuzzy top = {x: 1, y: 1}"
    built = decision(text)
    shares = built.robustness(built.stated)["win_shares"]
    assert shares == pytest.approx({"a": 2 / 3, "b": 1 / 6, "twin": 1 / 6, "c": 0}, abs=0.015)
    assert built.robustness(built.stated)["win_shares"] == shares
    assert decision(f"{text}\ntrain seed = 1").robustness(built.stated)["win_shares"] != shares


def test_reversals_agree_with_solving_again_without_each_loser():
    def solved(values, rows):
        lines = [f"alternatives {', '.join(f'a{row}' for row in rows)}", "fuzzy low = {x: 1, y: 1}"]
        lines += [
            f"{kind} = {values[i, rows].tolist()}"
            for i, kind in enumerate(["benefit x", "cost y", "ideal z in [4, 5]"])
        ]
        built = decision("\n".join([*lines, "fuzzy top = {low: 2, z: 1}"]))
        return built, built.ranked(built.stated)["ranking"]

    reversed_ = 0
    for seed in range(6):
        values = np.random.default_rng(seed).uniform(0, 10, (3, 4)).round(2)
        built, (winner, *losers) = solved(values, list(range(4)))
        again = {loser: solved(values, [row for row in range(4) if f"a{row}" != loser])[1][0] for loser in losers}
        expected = {loser: first for loser, first in again.items() if first != winner}
        assert built.robustness(built.stated)["reversals"] == expected
        reversed_ += len(expected)
    assert reversed_


def test_the_four_usual_formulas_rank_as_the_definition_does():
    model = RandomModel.draw(np.random.default_rng(5), 12)
    built = decision(model.text())
    formulas = built.robustness(built.stated)["formulas"]
    assert [(each["distance"], each["power"]) for each in formulas] == [(1, 1), (1, 2), (2, 1), (2, 2)]
    for each in formulas:
        model.nodes = {name: (node[0], each["distance"], each["power"]) for name, node in model.nodes.items()}
        assert each["ranking"] == [f"a{row}" for row in np.argsort(-model.scores(model.stated))]
