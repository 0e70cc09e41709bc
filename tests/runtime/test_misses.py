"""The test for structure in a fit's misses, against simulated noise."""

import numpy as np
import pytest

from symnn.runtime.misses import FALSE_ALARM, _last_places, structure


@pytest.mark.parametrize(("rows", "dim"), [(8, 1), (30, 1), (200, 1), (40, 2)])
def test_noise_shows_structure_no_more_often_than_is_claimed(rows, dim):
    random = np.random.default_rng(rows)
    chances = [structure(random.random((rows, dim)), random.normal(size=rows))[1] for _ in range(400)]
    assert 0 < np.mean(np.array(chances) < 0.1) < 0.14


def test_noise_in_proportion_to_a_decay_is_no_structure():
    random, t = np.random.default_rng(0), np.linspace(0, 30, 100)
    chances = [structure(t[:, None], np.exp(-t) * random.normal(size=100))[1] for _ in range(200)]
    assert np.mean(np.array(chances) < 100 * FALSE_ALARM) < 0.1


@pytest.mark.parametrize("rows_per_period", [2.5, 4, 50])
def test_a_wave_of_any_frequency_is_structure(rows_per_period):
    t = np.random.default_rng(0).permutation(40.0 * np.arange(40) / 40)
    share, chance = structure(t[:, None], np.sin(2 * np.pi * t / rows_per_period + 1))
    assert share > 0.99 and chance < FALSE_ALARM


def test_structure_is_found_among_scattered_points():
    points = np.random.default_rng(0).random((100, 2)) * [1e-6, 1e3]
    assert structure(points, np.sin(4e6 * points[:, 0]))[1] < FALSE_ALARM


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        ([12.34, 0.05, -3.1], [0.01] * 3),
        ([1.23e5, 4.56e-3], [1e3, 1e-5]),
        (np.pi * np.array([0, 1, 1, 4]), [np.pi] * 4),
        ([np.pi, np.e], [0, 0]),
    ],
)
def test_the_rounding_of_values_is_found(values, steps):
    assert _last_places(np.array(values)) == pytest.approx(steps)
