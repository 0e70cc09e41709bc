"""Whatever the text, the compiler ends in working code or in a diagnostic with a place."""

import random
import re

import pytest
import torch
from test_language import SOUND

from symnn.compiler import compile_text
from symnn.diagnostics import InputError
from symnn.loader import load_program
from symnn.output.explain import as_latex, as_text, explain

SEEDS = [
    *SOUND.values(),
    "domain x in [0, L]; param L = 2; unknown u(x); let k = 1 if x < 1 else 3; diff(k*u', x) = abs(x - 1); "
    "u = 0 on boundary; report q = k*u' at x = L; report m = maximum(u); guess u = x; exact u = sin(x)",
    "time t in [0, 1]; unknown complex h(t); param a in [1, 2]; let g(s) = exp(1i*s); h' = g(a*t)*conj(h); h(0) = 1; "
    "report z = t where re(h) = 0.5",
    'time t in [0, 1]; unknown u(t), k; let c(s) = table("k.csv"); caputo(u, t, 0.5) = k*c(u); data "m.csv"',
    "domain x in [0, 1]; unknown u(x); minimize integral(sqrt(1 + u'^2)) - u(1); u(0) = 1; network tanh(4)",
    "domain x in [0, 1]; unknown u(x); u'' = sum(x^n, n, 1, 3); u = 0 on boundary; trial u = x*(1 - x)*N; "
    "network sine(4); train loss = ritz, steps = 5",
    "alternatives a, b; cost p = [1, 2]; benefit q in [0, 5] = [3, 4]; fuzzy n = {p: 1, q: 2}; prefer a over b by 0.1",
]
FILES = {"k.csv": "s,k\n0,1\n1,2\n2,5\n", "m.csv": "t,u\n0.5,1\n1,2\n"}
TOKEN = re.compile(r'"[^"]*"|\d+\.?\d*|\w+|\S')
VALUES = "0 1 -1 2 0.5 1e-300 1e300 1i x y t u U p k a N pi normal identity boundary hole u_x u' u(0) (x,y) (x<1) [0,1]"
WRAPS = "#+# #-# #*# #/# #^# #' #(#) #[#] (#,#) (# if #<# else #) (# if # else #) integral(#,s,#,#) sum(#,n,1,2)"
CALLS = "sin sqrt log abs sign floor gamma re conj grad div laplace dn norm trace transpose inside integral maximum"
PAIRS = "max mod atan2 besselj dot diff disk rectangle"
FORMS = [
    *re.findall(r"\(# if [^)]*\)|\S+", WRAPS),
    *(f"{name}(#)" for name in CALLS.split()),
    *(f"{name}(#,#)" for name in PAIRS.split()),
]


def expression(rng, own):
    form = rng.choice(FORMS).replace("#", own, 1)
    return re.sub("#", lambda _: rng.choice([own, *VALUES.split()]), form)


def mutated(rng):
    tokens = TOKEN.findall(rng.choice(SEEDS))
    for _ in range(rng.choice((1, 1, 2, 3))):
        values = [index for index, token in enumerate(tokens) if token[:1].isdigit() or token in VALUES.split()]
        index, other, dice = rng.randrange(len(tokens)), rng.choice(TOKEN.findall(rng.choice(SEEDS))), rng.random()
        if dice < 0.75 and values:
            index = rng.choice(values[len(values) // 3 :])
            tokens[index] = rng.choice(VALUES.split()) if dice < 0.2 else f"({expression(rng, tokens[index])})"
        elif dice < 0.85:
            tokens.append(f"; {rng.choice(rng.choice(SEEDS).split('; '))}")
        else:
            tokens[index] = rng.choice(["", other, f"{other} {tokens[index]}", chr(rng.randrange(0x3000))])
    return " ".join(tokens).replace("; ", "\n").replace("1 i", "1i").replace("< =", "<=").replace("> =", ">=")


def survives(text):
    """Whether the text compiles."""
    try:
        compiled = compile_text(text, files=FILES)
    except InputError as error:
        assert error.diagnostics and all(each.span for each in error.diagnostics), text
        assert re.match(r"\S+:\d+:\d+: ", str(error)), text
        return False
    loaded, sections = load_program(compiled.source, compiled.data), explain(compiled)
    assert as_text(sections) and as_latex(sections)
    for each in (*getattr(loaded, "terms", ()), *getattr(loaded, "reports", ())):
        arguments = torch.full((len(loaded.coordinates) + len(each.kernel.probes), 2), 0.4, dtype=torch.float64)
        value, slopes = each.kernel.call(*arguments)
        assert len(slopes) == len(each.kernel.probes), text
        assert all((arguments[0] * result).dtype == torch.float64 for result in (value, *slopes)), text
    return True


@pytest.mark.parametrize("seed", range(4))
def test_mutated_problems(seed):
    rng = random.Random(seed)
    outcomes = {survives(mutated(rng)) for _ in range(80)}
    assert outcomes == {True, False}
