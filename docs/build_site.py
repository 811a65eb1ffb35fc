"""Build the manual as a site in build/site, from pages that are written to be read in the repository."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

from latex2mathml.converter import convert

ROOT = Path(__file__).parent.parent
STAGE = ROOT / "build/manual"
PACKAGE = re.compile(r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", re.MULTILINE | re.DOTALL)
NAME = re.compile(r"^\| `(\w+)` \|", re.MULTILINE)
# Code is matched too, so that a dollar sign in it starts no formula.
MATH = re.compile(r"^```math\n(?P<block>.*?)^```|^```.*?^```|`[^`]*`|\$(?P<inline>[^$]+)\$", re.MULTILINE | re.DOTALL)


def site_pages() -> dict[str, str]:
    """The manual with the README and the changelog, and a page of docstrings for each package in the reference."""
    pages = {path.name: MATH.sub(to_mathml, path.read_text("utf-8")) for path in ROOT.glob("docs/*.md")}
    pages |= {"index.md": read_from_root("README.md"), "changelog.md": read_from_root("CHANGELOG.md")}
    for package, section in PACKAGE.findall(pages["reference.md"]):
        entries = [f"::: {package}.{name}" for name in NAME.findall(section)]
        pages[f"{package}.md"] = "\n\n".join([f"# {package}", *entries])
    pages["reference.md"] = PACKAGE.sub(link_to_docstrings, pages["reference.md"])
    return pages


def to_mathml(match: re.Match[str]) -> str:
    """Browsers draw MathML themselves, so the site needs no script from another host."""
    return convert(match[kind], display=kind) if (kind := match.lastgroup) else match[0]


def read_from_root(name: str) -> str:
    return (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def link_to_docstrings(section: re.Match[str]) -> str:
    return NAME.sub(rf"| [`\1`][{section[1]}.\1] |", section[0])


def build() -> bool:
    """Return whether there was neither an error nor a warning."""
    shutil.rmtree(STAGE, ignore_errors=True)
    # Griffe finds a package by its folder's name. Bytecode stays behind, since running tests may be writing it.
    shutil.copytree(ROOT / "adapters", STAGE / "pgm_hlc_adapters", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "docs/images", STAGE / "pages/images")
    for name, text in site_pages().items():
        (STAGE / "pages" / name).write_text(text, "utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    run = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    sys.stderr.write(run.stderr)
    return run.returncode == 0 and "griffe:" not in run.stderr  # --strict passes over the faults of docstrings.


if __name__ == "__main__":
    sys.exit(not build())
