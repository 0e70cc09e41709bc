"""What a planner reads: the tables of a decision on screen and as CSV, and the remarks on its winner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symnn.diagnostics import listing
from symnn.output.display import Columns, Picture, Section
from symnn.status import SOLVED

MOST_ROWS, MOST_COLUMNS, MOST_WEIGHTS = 12, 8, 24  # on screen and in the plot; the CSV files hold everything
MOST_IN_ORDER = 6


@dataclass(frozen=True)
class Verdict:
    """A decision's summary, with the membership table that is too large for it."""

    summary: Mapping[str, Any]
    criteria: Sequence[str]
    memberships: np.ndarray  # criteria by alternatives, best first
    ranks: np.ndarray

    @property
    def names(self) -> list[str]:
        return self.summary["ranking"]

    @property
    def safety(self) -> Mapping[str, Any]:
        return self.summary["robustness"]

    @property
    def learned(self) -> bool:
        return "stated_scores" in self.summary

    @cached_property
    def weights(self) -> list[dict[str, Any]]:
        """A row for each weight, the top node's first."""
        switches = {(each["node"], each["input"]): each for each in self.safety["switches"]}
        top, *others = reversed(self.summary["weights"])
        return [
            {
                "node": node,
                "input": name,
                "stated": self.summary["stated_weights"][node][name],
                "weight": weight,
                "winner_changes_at": switches.get((node, name), {}).get("weight"),
                "new_winner": switches.get((node, name), {}).get("winner"),
            }
            for node in (top, *reversed(others))
            for name, weight in self.summary["weights"][node].items()
        ]

    def tables(self) -> dict[str, Columns]:
        scores = {"rank": self.ranks, "alternative": self.names, "score": self._column(self.summary["scores"])}
        if self.learned:
            scores["stated_score"] = self._column(self.summary["stated_scores"])
        scores["win_share"] = self._column(self.safety["win_shares"])
        nodes = {node: self._column(each) for node, each in self.summary["nodes"].items()}
        return {
            "values.csv": _beside(scores, nodes),
            "memberships.csv": _beside(
                {"alternative": self.names}, dict(zip(self.criteria, self.memberships, strict=True))
            ),
            "weights.csv": {key: [row[key] for row in self.weights] for key in self.weights[0]},
        }

    def sections(self) -> list[Section]:
        *nodes, _ = self.summary["nodes"]
        by_node = np.array([self._column(self.summary["nodes"][node], MOST_ROWS) for node in nodes])
        sections = [self._ranking(), self._weights()]
        if nodes:
            sections.append(self._grid("Scores of the other nodes", "values.csv", nodes[::-1], by_node[::-1], True))
        sections.append(self._grid("Memberships", "memberships.csv", self.criteria, self.memberships))
        return [*sections, self._formulas()] if len(self.names) > 1 else sections

    def picture(self) -> Picture:
        data = {
            "names": self.names[:MOST_ROWS],
            "failure": None if self.summary["status"] in SOLVED else self.summary["status"],
            "count": len(self.names),
            "ranks": self.ranks[:MOST_ROWS].tolist(),
            "scores": self._column(self.summary["scores"], MOST_ROWS),
            "stated_scores": self._column(self.summary["stated_scores"], MOST_ROWS) if self.learned else None,
            "shares": self._column(self.safety["win_shares"], MOST_ROWS),
            "weights": [row for row in self._shown_weights() if len(self.summary["weights"][row["node"]]) > 1],
            "all_weights": len(self.weights) <= MOST_WEIGHTS,
            "criteria": list(self.criteria),
            "memberships": self.memberships[:, :MOST_ROWS].T.copy(),
        }
        return Picture("symnn.fuzzy.output.plots", data)

    def _column(self, by_name: Mapping[str, float], rows: int | None = None) -> np.ndarray:
        return np.array([by_name[name] for name in self.names[:rows]])

    def _ranking(self) -> Section:
        before = [self.summary["stated_scores"]] if self.learned else []
        rows = [
            [
                str(rank),
                name,
                *(f"{scores[name]:.6f}" for scores in (self.summary["scores"], *before)),
                f"{self.safety['win_shares'][name]:.1%}",
            ]
            for rank, name in zip(self.ranks[:MOST_ROWS], self.names, strict=False)
        ]
        wins = f"wins in {self.safety['draws']:,} random weightings"
        header = ["rank", "alternative", "score", *["before learning"] * self.learned, wins]
        return Section(_titled("Ranking", len(rows) < len(self.names), "values.csv"), header, rows)

    def _shown_weights(self) -> list[dict[str, Any]]:
        """If there are too many: those that learning moved most, or else those that most easily change the winner."""

        def interest(row: dict[str, Any]) -> float:
            if self.learned:
                return -abs(row["weight"] - row["stated"])
            return 2.0 if row["new_winner"] is None else abs(row["winner_changes_at"] - row["weight"])

        chosen = sorted(range(len(self.weights)), key=lambda index: interest(self.weights[index]))[:MOST_WEIGHTS]
        return [self.weights[index] for index in sorted(chosen)]

    def _weights(self) -> Section:
        rows, tied = [], len(self.summary["winners"]) > 1
        for row in self._shown_weights():
            cells = [row["node"], row["input"], f"{row['stated']:.4f}", *[f"{row['weight']:.4f}"] * self.learned]
            if row["new_winner"] is None:
                rows.append([*cells, "(a tie already)" if tied else "never", ""])
            else:
                at = row["winner_changes_at"]
                rows.append([*cells, f"{at:.4f} ({at - row['weight']:+.4f})", row["new_winner"]])
        amounts = ["stated", "learned"] if self.learned else ["weight"]
        title = _titled("Weights", len(rows) < len(self.weights), "weights.csv")
        return Section(title, ["node", "input", *amounts, "winner changes at", "to"], rows)

    def _grid(self, title: str, file: str, columns: Sequence[str], values: np.ndarray, flip: bool = False) -> Section:
        """The first columns, which for nodes are the highest; `flip` puts them back in the order of the file."""
        order = slice(None, None, -1 if flip else 1)
        shown = values[:MOST_COLUMNS, :MOST_ROWS][order].T
        rows = [[name, *(f"{value:.4f}" for value in row)] for name, row in zip(self.names, shown, strict=False)]
        cut = len(rows) < len(self.names) or len(columns) > MOST_COLUMNS
        return Section(_titled(title, cut, file), ["alternative", *columns[:MOST_COLUMNS][order]], rows)

    def _formulas(self) -> Section:
        rows = []
        for entry in self.safety["formulas"]:
            names, ranks = entry["ranking"][:MOST_IN_ORDER], entry["ranks"]
            links = ["", *(" = " if a == b else " > " for a, b in zip(ranks, ranks[1:], strict=False))]
            order = "".join(link + name for link, name in zip(links, names, strict=False))
            rows.append([f"{entry['distance']:g}", f"{entry['power']:g}", order + " ..." * (len(ranks) > len(names))])
        return Section("Ranking with one formula at every node", ["distance", "power", "best first"], rows)


def remarks(summary: Mapping[str, Any], constant: Sequence[str]) -> list[str]:
    """The verdict in a few sentences. `constant` names the criteria on which all alternatives are alike."""
    winners, names, safety = summary["winners"], summary["ranking"], summary["robustness"]
    if len(names) == 1:
        return [f"{names[0]} is the only alternative."]
    if len(winners) > 1:
        notes = [f"{listing(winners)} tie for first place, and are listed in the order of the file."]
    else:
        lead = summary["scores"][names[0]] - summary["scores"][names[1]]
        notes = [f"{names[0]} wins, {lead:.4g} ahead of {names[1]}. {_weakest_weight(safety['switches'])}"]
    rivals = [entry for entry in safety["formulas"] if names[0] not in entry["ranking"][: entry["ranks"].count(1)]]
    if rivals:
        others = listing(dict.fromkeys(entry["ranking"][0] for entry in rivals), "or")
        notes.append(f"The winner depends on the formula: {others} wins under {len(rivals)} of the 4 usual ones.")
    if safety["reversals"]:
        cases = listing(f"without {loser}, {winner} wins" for loser, winner in safety["reversals"].items())
        repair = "Fixed bounds, as in `cost price in [0, 500]`, keep a scale from depending on who takes part."
        notes.append(f"Dropping a loser would change the winner: {cases}. {repair}")
    else:
        notes.append("Dropping any one loser leaves the winner in place.")
    if constant:
        notes.append(f"All alternatives have the same membership on {listing(constant)}.")
    if summary["status"] not in SOLVED:
        notes[0] = f"With these weights, {notes[0]}"
    elif (free := summary.get("undetermined")) is not None:
        directions = "no direction" if not free else "1 direction" if free == 1 else f"{free} directions"
        notes.append(f"The targets leave {directions} of the weights undetermined.")
    return notes


def _weakest_weight(switches: Sequence[Mapping[str, Any]]) -> str:
    if not switches:
        return "No change of a single weight replaces it."
    first = switches[0]
    change = f"{'Raising' if first['change'] > 0 else 'Lowering'} the weight of {first['input']} in {first['node']}"
    return f"{change} by {abs(first['change']):.3g} would put {first['winner']} first."


def _titled(title: str, cut: bool, file: str) -> str:
    return f"{title} (in part; see {file})" if cut else title


def _beside(ours: Columns, theirs: Columns) -> Columns:
    """Our columns, then the author's, which take a suffix if they have the name of one of ours."""
    columns = dict(ours)
    for name, cells in theirs.items():
        title = name
        while title in columns or (title != name and title in theirs):
            title += "_"
        columns[title] = cells
    return columns
