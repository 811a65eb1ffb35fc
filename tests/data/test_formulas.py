import json
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgm_hlc.data.formulas import Design, as_formula, columns_of

RICH = "scale(age) * sex + C(region, Treatment('North')) + poly(income, 2) + I(age > 40)"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, 90),
            "income": rng.lognormal(size=90),
            "sex": rng.choice(["MALE", "FEMALE"], 90),
            "region": rng.choice(["South", "North", "East"], 90),
            "odd name": rng.normal(size=90),
        }
    )


def fit(formula, frame):
    return Design.fit(formula, frame, np.ones(len(frame)))


@pytest.mark.parametrize(
    "formula",
    [
        "~ 1 + C(sex) + age",
        "sex * region",
        "sex:region",
        "(age + income + Q('odd name'))**2",
        "region:age",
        "sex / region",
        "age + age:region",
        "np.log(income) + I(age**2) + I(-income / 2 + age % 7)",
        "C(region, Treatment('North')) + C(sex, Treatment(reference='MALE'))",
        "Q('odd name') + center(age) + standardize(income)",
        "I(age > 40) + I(sex == 'MALE')",
    ],
)
def test_matrices_equal_patsys(frame, formula):
    expected = patsy.dmatrix(formula, frame.astype({"sex": object, "region": object}))
    assert_allclose(fit(formula, frame).matrix(frame), np.asarray(expected)[:, 1:], atol=1e-12)


def test_names_and_terms(frame):
    design = fit("age * sex + C(region, 'North') + `odd name`", frame)
    assert design.names == ["age", "sex[MALE]", "region[East]", "region[South]", "odd name", "age:sex[MALE]"]
    assert design.terms == {"age": [0], "sex": [1], "C(region, 'North')": [2, 3], "odd name": [4], "age:sex": [5]}
    frame["region"] = pd.Categorical(frame["region"], ["West", "South", "North", "East"])
    assert fit("region", frame).names == ["region[North]", "region[East]"]


@pytest.mark.parametrize("name", [1, ("a", 2), "a`b", "it's ~ (", "class", "\u00b5g", "a\\", "_name_61", "a  b", "C"])
def test_any_column_name_can_be_listed(frame, name):
    frame[name] = frame["income"]
    formula = as_formula([name, "age"])
    assert columns_of(formula) == [str(name), "age"]
    assert_array_equal(fit(formula, frame).matrix(frame), frame[["income", "age"]])


def test_weights_count_as_repeats_and_whiten(frame):
    weights = np.arange(90) % 3 + 1
    design, repeated = Design.fit(RICH, frame, weights), frame.loc[frame.index.repeat(weights)]
    income = (frame["income"] - repeated["income"].mean()) / repeated["income"].std(ddof=0)
    assert_allclose(design.matrix(frame)[:, design.terms["poly(income, 2)"]], np.c_[income, income**2])
    whitened = design.whitened(repeated)
    assert whitened.flags.c_contiguous
    assert_allclose(whitened.mean(axis=1), 0, atol=1e-12)
    assert_allclose(np.cov(whitened, ddof=0), np.eye(len(design.names)), atol=1e-12)


def test_later_rows_gaps_and_copies(frame):
    design = fit(RICH, frame)
    expected = design.matrix(frame)
    frame.loc[3, "sex"], expected[3] = None, np.nan
    for copy in pickle.loads(pickle.dumps(design)), Design.from_json(json.loads(json.dumps(design.to_json()))):
        assert_array_equal(np.vstack([copy.matrix(frame.iloc[[row]]) for row in range(5)]), expected[:5])
        assert_array_equal(copy.whitened(frame), design.whitened(frame))


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os').mkdir('ran')",
        "I(open('ran', 'w'))",
        "C(sex, open('ran', 'w'))",
        "{open('ran', 'w')}",
        'I(f\'{open("ran", "w")}\')',
        "np.save('ran', age)",
        "age.real",
        "I(age.__class__)",
        "I((lambda: age)())",
        "I([x for x in age])",
        "log(age, out=age)",
        "I(age + 9**9**9)",
        "poly(age, 1000)",
        "(a + b)**999999999",
        "((a + b + c)**8)**8",
        "*".join("abcdefghijklmnopqrstuvwxyz"),
        pytest.param("I(" + "-" * 5000 + "a)", id="deep"),
        *["y ~ age", "age - 1", "0 + age", "a | b", "2:a", ".", "", "1", "a +", "a b", "log(a", "a)", "(a]", "`a"],
    ],
)
def test_refused_with_no_side_effect(frame, formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record = fit("age", frame).to_json() | {"formula": formula}
    for read in as_formula, lambda _: Design.from_json(record):
        with pytest.raises(ValueError, match="formula"):
            read(formula)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sin(age)", r"'sin\(age\)' is not allowed.*log1p"),
        ("agee", "'agee'. Did you mean 'age'"),
        ("log(row)", r"'log\(row\)' is not finite in row 0, where 'row' is 0"),
        ("log(sex)", "'sex' must hold numbers"),
        ("I(age == 'old')", "can only be compared"),
        ("age + one", "'one' is constant"),
        ("C(one)", "is constant"),
        ("scale(one)", "is constant"),
        ("age + I(2 * age + 1)", r"collinear: 'I\(2 \* age \+ 1\)'"),
        ("C(row)", "180 categories"),
        ("C(sex, 'X')", "must be one of 'FEMALE', 'MALE'"),
        ("C(income):C(age)", "more than 1,000 columns"),
        ("age + gap", "No row"),
    ],
)
def test_errors_name_the_cause(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, pd.concat([frame, frame]).assign(row=range(180), one=0.1, gap=np.nan))


def test_an_unseen_category_is_named(frame):
    with pytest.raises(ValueError, match="'sex' holds 'X' in row 7"):
        fit("sex", frame).matrix(frame.iloc[[7]].assign(sex="X"))


@pytest.mark.parametrize("field", ["formula", "names", "levels", "moments", "centre", "whitening", "unknown"])
def test_damage_is_refused(frame, field):
    record = fit(RICH, frame).to_json()
    for value in None, [], {}, "age", [None] * 5, [float("nan")] * 8, np.zeros((8, 8)).tolist():
        with pytest.raises((ValueError, TypeError, KeyError)):
            Design.from_json(record | {field: value})
