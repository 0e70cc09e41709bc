"""Solves seeded random problems with known answers, and sets symnn's claims against the truth. From `benchmarks/`:

    python -m manufactured --count 500 --jobs 2 --plot ../docs/images/estimate.png
    python -m manufactured --family beam layer --count 20
    python -m manufactured --show 17 > problem.pde

The exit status is 1 if any solve says `converged` with a field or a number that is wrong.
"""

from manufactured.command import main

if __name__ == "__main__":
    raise SystemExit(main(__doc__))
