import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    source = tmp_path_factory.mktemp("sdist") / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__"))
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, capture_output=True, check=True)
    [archive] = (source / "dist").iterdir()
    return archive


def test_the_sdist_holds_all_that_its_tests_read(sdist):
    with tarfile.open(sdist) as archive:
        shipped = {name.partition("/")[2] for name in archive.getnames()}
    source = sdist.parent.parent
    needed = [
        *source.glob("*.md"),
        *(path for name in ("tests", "docs", "examples") for path in (source / name).rglob("*")),
    ]
    assert {path.relative_to(source).as_posix() for path in needed} - shipped == set()


def test_a_built_wheel_fits_from_outside_the_checkout_with_nowhere_to_cache(sdist, tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, sdist], check=True)
    # Permissions do not stop root, but a file in the place of each cache folder does.
    blocked = site / "pgm_hlc" / "engine" / "kernel" / "__pycache__"
    blocked.touch()
    places = {"PYTHONPATH": site, "HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": "", "NUMBA_OPT": 1}
    environment = os.environ | {name: str(value) for name, value in places.items()}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    assert run("-c", "import pgm_hlc_adapters, pgm_hlc; print(pgm_hlc_adapters, pgm_hlc)").count(str(site)) == 2
    assert "Log-likelihood -504.468" in run(site / "bin" / "pgm-hlc", "fit", "values", "--classes", "2")


def test_no_class_name_has_two_meanings():
    modules = [*ROOT.glob("pgm_hlc/**/*.py"), *ROOT.glob("adapters/**/*.py")]
    names = Counter(
        name for path in modules for name in re.findall(r"^class ([A-Z]\w*)", path.read_text("utf-8"), re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []
