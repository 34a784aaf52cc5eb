"""Rewrites the tables of a page from the results of bench/run.

A table follows a line such as `<!-- classes gemm deepbench -->`, which gives its kind and the results that it shows.
The kinds are classes, races, times and losses. A product counts as it was timed between kernels.
"""

import argparse
import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Table = list[list[str]]

LOSS = 0.95
"""The speed-up below which `losses` names a problem."""


def duration(time_us: float) -> str:
    scale, unit = (1e6, "s") if time_us >= 999.5e3 else (1e3, "ms") if time_us >= 999.5 else (1, "us")
    return f"{time_us / scale:.3g} {unit}"


def between_kernels(row: Row) -> Row:
    """The row as a program would see it, if that was timed."""
    return row | dict(row.get("between_kernels", {}))


def classes(rows: list[Row]) -> Table:
    """Geometric means, for each class and baseline. cuBLAS and cuBLASLt count as one."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if row.get("baseline"):
            groups.setdefault((row["name"].partition("/")[0], row["baseline"].replace("BLASLt", "BLAS")), []).append(
                row
            )
    has_two_figures = any("between_kernels" in row for row in rows)
    table = [["Class", "Problems", "Against", "Speed-up", "Least", *["Back to back"] * has_two_figures]]
    for (name, baseline), group in groups.items():
        speedups = [between_kernels(row)["speedup"] for row in group]
        back_to_back = f"{statistics.geometric_mean(row['speedup'] for row in group):.2f}"
        figures = [f"**{statistics.geometric_mean(speedups):.2f}**", f"{min(speedups):.2f}"]
        table.append([name, str(len(group)), baseline, *figures, *[back_to_back] * has_two_figures])
    return table


def races(rows: list[Row]) -> Table:
    """A line for each name. Where that has several rows, the least speed-up follows their geometric mean."""
    table = [["Work", "Time", "Against", "Its time", "Speed-up"]]
    for name in dict.fromkeys(row["name"] for row in rows if row.get("baseline")):
        group = [between_kernels(row) for row in rows if row["name"] == name]
        time_us, baseline_us, speedup = (
            statistics.geometric_mean(row[key] for row in group) for key in ("time_us", "baseline_us", "speedup")
        )
        least = f" (least of {len(group)}: {min(row['speedup'] for row in group):.2f})" * (len(group) > 1)
        line = [duration(time_us), group[0]["baseline"], duration(baseline_us), f"**{speedup:.2f}**{least}"]
        table.append([name.rpartition("solver/")[2], *line])
    return table


def times(rows: list[Row]) -> Table:
    """Of what has no baseline."""
    return [["What", "Time"], *([row["name"], duration(row["time_us"])] for row in rows if not row.get("baseline"))]


def losses(rows: list[Row]) -> Table:
    table = [["Name", "Problem", "Time", "Against", "Speed-up"]]
    raced = [between_kernels(row) for row in rows if row.get("baseline")]
    for row in sorted(raced, key=lambda row: row["speedup"]):
        if row["speedup"] < LOSS:
            problem = re.sub(r"^(gemm|stencil) |(?<=steps=)(\d+).*", r"\2", row["key"])
            table.append([row["name"], problem, duration(row["time_us"]), row["baseline"], f"{row['speedup']:.2f}"])
    return table


KINDS: dict[str, Callable[[list[Row]], Table]] = {each.__name__: each for each in (classes, races, times, losses)}


def rows_in(path: Path) -> list[Row]:
    """A problem without a name is named for the file. One that failed would flatter a mean, so it is refused."""
    try:
        rows = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path}: {error}; make it with bench/run") from None
    if not rows:
        raise SystemExit(f"{path} has no results; run that part again")
    if failed := [row["key"] for row in rows if "error" in row]:
        raise SystemExit(f"{failed[0]} failed in {path}; run that part again")
    return [row | {"name": row["name"] or path.stem} for row in rows]


def rewritten(page: str, results: Path) -> str:
    def table_after(marker: re.Match[str]) -> str:
        if marker["kind"] not in KINDS or not marker["parts"].split():
            raise SystemExit(f"{marker['line'].strip()} must name one of {', '.join(KINDS)}, and then some results")
        rows = [row for part in marker["parts"].split() for row in rows_in(results / f"{part}.json")]
        head, *body = KINDS[marker["kind"]](rows)
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in (head, *body)]
        return "".join([marker["line"], lines[0], "|---" * len(head) + "|\n", *lines[1:]])

    pattern = r"^(?P<line><!-- *(?P<kind>\w*)(?P<parts>.*)--> *\n)(?:\n*(?:\|.*\n)+)?"
    fresh, count = re.subn(pattern, table_after, page, flags=re.MULTILINE)
    if count == 0:
        raise SystemExit("the page has no line such as <!-- classes gemm -->; add one for each table")
    return fresh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder that bench/run filled")
    parser.add_argument("page", type=Path)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a table is out of date")
    arguments = parser.parse_args()
    if not arguments.page.is_file():
        parser.error(f"{arguments.page} is no file")
    page = arguments.page.read_text()
    fresh = rewritten(page, arguments.results)
    if not arguments.check:
        arguments.page.write_text(fresh)
    elif fresh != page:
        raise SystemExit(f"the tables of {arguments.page} are out of date; run this without --check")


if __name__ == "__main__":
    main()
