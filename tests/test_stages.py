"""Each stage imports only earlier ones, and the grammar has one reading."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from lark import Lark
from lark.lexer import Lexer

import symnn
from symnn.syntax.parser import grammar

ROOT = Path(symnn.__file__).parent
BASE = {"diagnostics", "program", "program_fuzzy", "tables", "geometry", "grammars"}
SYMBOLIC = ["syntax", "model", "derive", "codegen", "compiler"]
ALLOWED = {stage: BASE | {*SYMBOLIC[: index + 1]} for index, stage in enumerate(SYMBOLIC)}
ALLOWED |= {stage: BASE for stage in BASE - {"grammars"}}
ALLOWED |= {"runtime": {"runtime", "program", "program_fuzzy", "geometry"}, "loader": {"program", "program_fuzzy"}}


def imports(stage):
    """Every module that a stage imports, inside functions too. The prelude is text for `model.py`."""
    for path in [*ROOT.glob(f"{stage}.py"), *ROOT.glob(f"{stage}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if path.name != "prelude.py" else ():
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("stage", sorted(ALLOWED))
def test_a_stage_imports_only_earlier_ones(stage):
    modules = list(imports(stage))
    assert modules
    assert {module[1] for module in modules if module[0] == "symnn"} <= ALLOWED[stage]
    banned = {"torch"} if stage in SYMBOLIC else {"sympy", "lark"} if stage == "runtime" else {"torch", "sympy", "lark"}
    assert not {module[0] for module in modules} & {"scipy", *banned}


def test_compiling_a_box_problem_loads_neither_torch_nor_numpy():
    text = "domain x in [0, 1]\nunknown u(x)\nu'' = u^2\nu = 1 on boundary"
    script = (
        f"import sys, symnn.compiler as c; c.compile_text({text!r}); print({{'torch', 'numpy'}} & {{*sys.modules}})"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"


def test_the_grammar_has_no_conflicts():
    # lark's strict mode also compares terminals, which needs a library; the parser's own check does not.
    assert Lark(grammar(), parser="lalr", strict=True, lexer=NoLexer).rules


class NoLexer(Lexer):
    def __init__(self, configuration):
        pass

    def lex(self, data):
        return iter(())
