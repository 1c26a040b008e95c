"""What a suite found, as Markdown."""

import platform
import re
import sys
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from nnspec.backends.cpu.host import host
from nnspec.resources import usable_cores

NOT_RUN = "-"


@dataclass
class Table:
    """Its first `words` columns are aligned left, and the figures after them right."""

    header: list[str]
    words: int = 1
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        """Also shows the row at once, since a suite takes minutes."""
        self.rows.append([str(cell) for cell in cells])
        print(", ".join(f"{title}: {cell}" for title, cell in zip(self.header, cells) if cell), file=sys.stderr)

    def markdown(self) -> str:
        rule = ["---"] * self.words + ["--:"] * (len(self.header) - self.words)
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (self.header, rule, *self.rows))


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    packages: list[str]  # the peers whose versions matter
    notes: list[str] = field(default_factory=list)
    chart: str | None = None  # SVG

    def markdown(self) -> str:
        versions = ", ".join(f"{package} {version(package)}" for package in ("nnspec", *self.packages))
        setting = f"Measured on {hardware()}, with Python {platform.python_version()}, {versions}."
        return "\n\n".join([*(table.markdown() for table in self.tables if table.rows), *self.notes, setting])

    def write(self, page: Path, suite: str) -> None:
        before, after = place_of(suite).split(page.read_text("utf-8"), maxsplit=1)
        page.write_text(f"{before}\n{self.markdown()}\n{after}", "utf-8")
        if self.chart:
            page.with_suffix(".svg").write_text(self.chart, "utf-8")


def place_of(suite: str) -> re.Pattern[str]:
    """Matches what lies between the suite's two markers."""
    return re.compile(f"(?<=<!-- {suite} -->).*?(?=<!-- /{suite} -->)", re.DOTALL)


def hardware() -> str:
    described = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    cores, target = usable_cores(), host()
    vectors = f"{32 * target.machine(cores).lanes}-bit vectors"
    return f"{cores} cores of {model[1] if model else platform.machine()} ({target.cpu}, {vectors})"


def figure(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def milliseconds(seconds: float) -> str:
    return figure(seconds * 1e3)


def megabytes(count: int) -> str:
    return figure(count / 1e6)


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"
