"""`seconds` and the memory limit hold in every stage. Clocks are faked, or the work would never end."""

import math
import sys
import threading
from functools import partial
from itertools import count

import pytest
import torch
from compiling import ENDS, LINE, SQUARE, compiled

import symnn
from symnn import compiler, geometry, limits, memory
from symnn.diagnostics import InputError
from symnn.runtime.hp.drivers import newton
from symnn.runtime.hp.failure import Failure, require_memory
from symnn.runtime.hp.linalg import dense, factor
from symnn.runtime.result import Session
from symnn.solution import fields, solving

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
POISSON = (SQUARE + "-laplace(u) = 1; u = 0 on boundary; report middle = u(0.5, 0.5)").replace("; ", "\n")
MIDDLE = 0.0736713533  # from the Fourier series


class Stop(Exception):
    pass


def stop():
    raise Stop


def hang(*_):
    while True:
        pass


def after_first(function, instead):
    calls = count()
    return lambda *arguments, **more: (instead if next(calls) else function)(*arguments, **more)


@pytest.fixture
def late(monkeypatch):
    """Once this is set, any watched work is overdue."""
    flag = threading.Event()
    monkeypatch.setattr(limits, "watched", partial(limits.watched, clock=lambda: 1e9 * flag.is_set()))
    return flag


def test_a_compiler_that_hangs_is_stopped(monkeypatch, late):
    monkeypatch.setattr(compiler, "derive", lambda *_: hang(late.set()))
    with pytest.raises(InputError, match="takes more than 20 s"):
        compiled(LINE + "u'' = 1; train seconds = 2*10" + ENDS)


def test_work_on_another_thread_is_stopped_too():
    caught = []

    def work():
        with pytest.raises(limits.OutOfTime), limits.watched(-1):
            hang()
        caught.append(True)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert caught


def test_work_that_fills_the_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(memory, "used", count(0, 10**9).__next__)
    monkeypatch.setattr(memory, "free", lambda: 10**8)
    with pytest.raises(limits.OutOfMemory), limits.watched(math.inf):
        hang()


def test_a_solve_that_hangs_returns_its_best(monkeypatch, late):
    monkeypatch.setattr(newton, "least_squares", after_first(newton.least_squares, lambda *_: hang(late.set())))
    monkeypatch.setattr(fields, "summarise", lambda *given, real=fields.summarise: (late.clear(), real(*given))[1])
    solution = symnn.solve(POISSON, train={"tolerance": 1e-9})
    assert solution.status == "out_of_time" and solution(x=0.5, y=0.5) == pytest.approx(MIDDLE, rel=1e-3)


def test_the_deadline_is_seen_inside_a_factorisation(monkeypatch):
    factors, real = [], factor.SparseFactor.__init__

    def begin(self, *arguments):
        factors.append(False)
        real(self, *arguments)
        factors[-1] = True

    monkeypatch.setattr(factor.SparseFactor, "__init__", begin)
    monkeypatch.setattr(Session, "elapsed", lambda _: 601.0 * (len(factors) > 1))
    solution = symnn.solve(POISSON, train={"tolerance": 1e-9})
    assert (solution.status, factors) == ("out_of_time", [True, False])
    assert solution.reports["middle"] == pytest.approx(MIDDLE, rel=1e-3)


def test_a_failed_allocation_returns_the_best_so_far(monkeypatch):
    monkeypatch.setattr(newton, "least_squares", after_first(newton.least_squares, lambda *_: torch.empty(2**60)))
    solution = symnn.solve(POISSON, train={"tolerance": 1e-9})
    assert solution.status == "out_of_memory" and solution.reports["middle"] == pytest.approx(MIDDLE, rel=1e-3)


def test_reports_that_overrun_are_left_out_and_the_field_is_kept(monkeypatch, late, tmp_path):
    real = fields.summarise
    monkeypatch.setattr(
        fields, "summarise", lambda *given: hang(late.set()) if given[0].program.reports else real(*given)
    )
    solution = symnn.solve(POISSON, train={"tolerance": 1e-4}, out=tmp_path / "out")
    assert (solution.status, solution.reports) == ("out_of_time", {"middle": None})
    late.clear()
    assert symnn.load(tmp_path / "out")(x=0.5, y=0.5) == pytest.approx(MIDDLE, rel=1e-3)


def test_compiling_counts_against_the_time_allowed(monkeypatch):
    allowed = []
    monkeypatch.setattr(symnn.api, "time", type("Clock", (), {"perf_counter": count(0, 40).__next__}))
    monkeypatch.setattr(solving, "Session", lambda **given: allowed.append(given["seconds"]) or Session(**given))
    symnn.solve((LINE + "u'' = 1" + ENDS).replace("; ", "\n"), train={"seconds": 100})
    assert allowed == [60]


def test_geometry_asks_whether_to_go_on():
    ball = geometry.build(("ball", (0, 0, 0), 1))
    with pytest.raises(Stop), limits.checking(stop):
        geometry.volume_rule(ball, (0, 0, 0), (1, 1, 1), 4)


def test_large_dense_steps_go_in_pieces_and_give_the_same(monkeypatch):
    rows = torch.randn(2, 700, 600, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    normal, asked = rows.mT @ rows, count()
    lower = torch.linalg.cholesky(normal)
    monkeypatch.setattr(dense, "WORK_AT_ONCE", 10**6)
    with limits.checking(asked.__next__):
        torch.testing.assert_close(dense.square(rows), normal)
        torch.testing.assert_close(dense.lower_factor(normal)[0], lower)
        torch.testing.assert_close(dense.forward(lower, normal), lower.mT)
    assert next(asked) > 10
    normal[1, -1, -1] = -1
    assert dense.lower_factor(normal)[1].bool().tolist() == [False, True]


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 900, "memory.current": 500, "memory.stat": "anon 400\ninactive_file 100"}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/b/memory.current": 1, "a/memory.max": 900, "a/memory.current": 400}),
        (
            "5:cpu:/x\n4:memory:/docker/unseen",
            {
                "memory/memory.limit_in_bytes": 900,
                "memory/memory.usage_in_bytes": 600,
                "memory/memory.stat": "inactive_file 7\ntotal_inactive_file 200",
            },
        ),
    ],
)
def test_a_containers_limit_is_read(tmp_path, own, files):
    assert memory.left_by_cgroups(tmp_path) == math.inf
    for name, text in {"proc/self/cgroup": own, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.left_by_cgroups(tmp_path) == 500


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_the_limit_on_address_space_is_respected(monkeypatch):
    import resource

    limit = memory.psutil.Process().memory_info().vms + 10**8
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limit if kind == resource.RLIMIT_AS else -1, -1))
    with pytest.raises(Failure, match="ulimit"):
        require_memory(10**8 // 8, torch.device("cpu"))
