"""What older releases of pyreadstat misread in silence. These tests justify its lower bound."""

import math
import struct
import sys
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from pgm_hlc_adapters.tables import read_table

# SPSS files spell LO in either way.
LOWEST = [-sys.float_info.max, math.nextafter(-sys.float_info.max, 0)]


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("lowest", LOWEST)
def test_a_range_of_gap_codes_may_have_no_lower_end(lowest):
    """This is SPSS's `MISSING VALUES q (LO THRU 0)`."""
    marker = -123456.0
    answers = pd.DataFrame({"q": [-3, 0, 1, 2, 3]})
    pyreadstat.write_sav(answers, "t.sav", missing_ranges={"q": [{"lo": marker, "hi": 0}]})
    path = Path("t.sav")
    path.write_bytes(path.read_bytes().replace(struct.pack("d", marker), struct.pack("d", lowest)))
    assert read_table("t.sav")["q"].isna().tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("version", [117, 118, 119])
def test_long_texts_of_stata_are_answers(version):
    answers = pd.DataFrame({"pet": ["cat", "dog", "eel", "cat"], "city": ["Oslo", "Rome", "Bern", "Rome"]})
    answers.to_stata("t.dta", write_index=False, version=version, convert_strl=list(answers))
    assert read_table("t.dta").to_dict("list") == answers.to_dict("list")


@pytest.mark.parametrize("name", ["t.sav", "t.dta", "t.xpt"])
def test_an_older_pyreadstat_is_refused(name, monkeypatch):
    Path(name).write_bytes(b"never read")
    monkeypatch.setattr(pyreadstat, "__version__", "1.3.6")
    with pytest.raises(ImportError, match=r"needs pyreadstat 1\.3\.7 or later, because 1\.3\.6"):
        read_table(name)
