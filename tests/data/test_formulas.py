import json
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgm_hlc.data.formulas import Covariates, as_formula, columns_of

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
    return Covariates.fit(formula, frame, np.ones(len(frame)))


@pytest.mark.parametrize(
    "formula",
    [
        "~ 1 + C(sex) + age",
        "sex * region",
        "sex:region",
        "(age + income + Q('odd name'))**2",
        "region:age",
        "age * income - income",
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
    design, repeated = Covariates.fit(RICH, frame, weights), frame.loc[frame.index.repeat(weights)]
    assert_allclose(design.matrix(frame), fit(RICH, repeated).matrix(frame), atol=1e-12)
    whitened = design.whitened(repeated)
    assert whitened.flags.c_contiguous
    assert_allclose(whitened.mean(axis=1), 0, atol=1e-12)
    assert_allclose(np.cov(whitened, ddof=0), np.eye(len(design.names)), atol=1e-12)


def test_later_rows_gaps_and_copies(frame):
    design = fit(RICH, frame)
    expected = design.matrix(frame)
    frame.loc[3, "sex"], expected[3] = None, np.nan
    for copy in pickle.loads(pickle.dumps(design)), Covariates.from_json(json.loads(json.dumps(design.to_json()))):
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
    for read in as_formula, lambda _: Covariates.from_json(record):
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
        ("age + age**2", r"I\(age \*\* 2\)"),
        ("sex + log(age)^2", r"I\(log\(age\) \*\* 2\)"),
        ("age + age:age", "none with itself"),
        ("sex * (`odd name` * `odd name`)", "`odd name`' has none with itself"),
        ("income - age", r"'age' is not among those before it.*I\(a - b\)"),
        ("poly(age > 40, 2)", "more than 2 different values"),
    ],
)
def test_errors_name_the_cause(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, pd.concat([frame, frame]).assign(row=range(180), one=0.1, gap=np.nan))


def test_an_unseen_category_is_named(frame):
    with pytest.raises(ValueError, match="'sex' holds 'X' in row 7"):
        fit("sex", frame).matrix(frame.iloc[[7]].assign(sex="X"))


@pytest.mark.parametrize(
    "field", ["formula", "names", "levels", "moments", "centre", "whitening", "polynomials", "unknown"]
)
def test_damage_is_refused(frame, field):
    record = fit(RICH, frame).to_json()
    for value in None, [], {}, "age", [None] * 5, [float("nan")] * 8, np.zeros((8, 8)).tolist():
        with pytest.raises((ValueError, TypeError, KeyError)):
            Covariates.from_json(record | {field: value})


def test_poly_is_that_of_r():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5]})
    # The orthogonal contrasts of five equal steps, each of length 1.
    contrasts = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2], [-1, 2, 0, -2, 1]]).T
    assert_allclose(fit("poly(x, 3)", frame).matrix(frame), contrasts / np.sqrt([10, 14, 10]), atol=1e-12)


def test_a_record_of_version_2_keeps_its_powers_and_its_idle_operators(frame):
    record = fit("poly(age, 2) + income", frame).to_json() | {"formula": "poly(age, 2) + income + income**2"}
    del record["polynomials"]
    age = (frame["age"] - frame["age"].mean()) / frame["age"].std(ddof=0)
    read = Covariates.from_json(record)
    for copy in read, Covariates.from_json(read.to_json()):
        assert_allclose(copy.matrix(frame), np.c_[age, age**2, frame["income"]])
    assert as_formula(record["formula"])


def test_ordinary_covariates_are_centred_at_their_means(frame):
    rows = np.arange(90)
    frame = frame.assign(rare=rows == 3, spent=np.where(rows < 10, frame["income"] * 100, 0))
    design = Covariates.fit("income + rare + spent + I(age * (spent > 0))", frame, rows + 1.0)
    assert_array_equal(design.centre, (rows + 1) / (rows + 1).sum() @ np.asfortranarray(design.matrix(frame)))


@pytest.mark.parametrize("name", ["age", "flag"])
def test_wild_values_do_not_move_the_centre(frame, name):
    frame["flag"] = np.arange(90) % 4 // 3
    frame.loc[:1, name] = 99999
    design = fit(f"{name} + income", frame)
    assert_allclose(design.centre, [frame[name][2:].mean(), frame["income"].mean()])
    whitened = design.whitened(frame)
    assert_allclose(whitened @ whitened.T / 90, np.eye(2), atol=1e-9)


def test_representatives_are_refined_to_all_rows(frame):
    frame.loc[1, "age"] = 99999
    formula, examples, weights = "age + poly(income, 3) * sex", frame[::3], np.full(30, 3.0)
    rough = Covariates.fit(formula, examples, weights)
    refined = rough.refined(examples, weights, lambda sum_over: sum_over(frame, np.ones(90)) / 90)
    exact = fit(formula, frame)
    assert_allclose(refined.matrix(frame), exact.matrix(frame), atol=1e-8)
    assert_allclose(refined.centre, exact.centre, atol=1e-8)
    assert_allclose(abs(refined.whitened(frame)), abs(exact.whitened(frame)), atol=1e-5)


def test_a_translation_gives_the_earlier_covariates_of_other_rows(frame):
    formula = "poly(age, 2) + region"
    earlier = fit(formula, frame[frame["region"] != "South"])
    rows = frame[frame["age"] > 30]
    later = fit(formula, rows)
    slopes, shifts = later.translation_from(earlier, rows)
    expected = earlier.whitened(rows.replace({"region": {"South": "East"}}))
    assert_allclose(slopes @ later.whitened(rows) + shifts[:, None], expected, atol=1e-10)
