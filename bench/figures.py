"""What the benchmarks measure, printed as it comes and kept as rows like those of `tiletune bench --json`."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_rows: list[dict[str, Any]] = []


def record(name: str, time_us: float, baseline: str | None = None, baseline_us: float = 0, key: str = "") -> float:
    """Gives the speed-up. A name's class is the part before its slash, and `key` tells a name's rows apart."""
    row, line = {"name": name, "key": key, "time_us": time_us}, f"{name + ' ' + key:56} {time_us:11,.1f} us"
    if baseline is not None:
        row |= {"baseline": baseline, "baseline_us": baseline_us, "speedup": baseline_us / time_us}
        line += f", {baseline} {baseline_us:,.1f} us, {baseline_us / time_us:.3f} x"
    _rows.append(row)
    print(line, flush=True)
    return baseline_us / time_us


@contextlib.contextmanager
def recording(parser: argparse.ArgumentParser) -> Iterator[argparse.Namespace]:
    """Parses the command line, with `--json`. A benchmark that fails writes nothing."""
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there too")
    arguments = parser.parse_args()
    yield arguments
    if arguments.json:
        arguments.json.write_text("[\n" + ",\n".join(map(json.dumps, _rows)) + "\n]\n")
