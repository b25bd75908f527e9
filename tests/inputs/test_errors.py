"""Wrong input gives an error that names the cause, never a number."""

import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import ssanova as ssa
from tests.inputs.study import AT_NEW_ROWS, DATA, changed, fit

TEXT = DATA.assign(x=DATA["x"].astype(str))
COUNTS = DATA.assign(y=DATA["w"])

FORMULAS = [
    ("y ~ s(flagg)", "'flagg'. Did you mean 'flag'"),
    ("y ~ `flag g`", "'flag g'. Did you mean 'flag'"),
    ("y ~ S(x)", "Did you mean 's'"),
    ("y ~ ped(kinshp)", "'kinshp'.*'kinship'"),
    ("y ~ s(x, perod=1)", "Did you mean 'period'"),
    ("y ~ s(x, kind='linaer')", "Did you mean 'linear'"),
    ("y ~ s(x, k=10)", "no size to choose"),
    ("y ~ s(x, by=g)", r"'g' is a factor.*write s\(x\)\*g"),
    ("y ~ s(x, by=poly(z, 2))", "one column of numbers.*2 columns"),
    ("y ~ s(x, by=s(z))", r"numeric variable, not s\(z\)"),
    ("y ~ s(x, by=0 * z)", "is 0 in every row"),
    ("y ~ s(x, by=y)", "'y' is also among the predictors"),
    ("y ~ s(x, by=z)*g", r"s\(x, by=z\) cannot enter an interaction"),
    ("y ~ s(x, by=z) + s(x)*z", r"s\(x, by=z\) and s\(x\):z are the same curve"),
    ("y ~ s(x, df=0.5)", "at least 1, not 0.5"),
    ("y ~ s(x, max_df='7')", "positive number, not '7'"),
    ("y ~ s(x, df=True)", "positive number, not True"),
    ("y ~ s(x, df=3, max_df=4)", "not both"),
    ("y ~ s(x) + s(x, df=3) + s(x, df=4)", r"s\(x, df=3\) and s\(x, df=4\)"),
    ("y ~ s(x, df=3) + s(x, max_df=3)", "two ways"),
    ("y ~ s(x) + g + s(x, df=3):g", "belong to a main effect"),
    ("y ~ re(g, df=3)", "no option df="),
    ("y ~ s(x, period=0.5) + s(x, period=1 / 2)", "with the same period"),
    ("y ~ s(x) + s(x, period=1)", "only one cycle"),
    ("y ~ x*I(2 * x)", r"Collinear.*x and I\(2 \* x\)"),
    ("y ~ g*C(g)", r"Collinear.*g and C\(g\)"),
    ("y ~ x*z + I(x * z)", r"Collinear.*I\(x \* z\) and x:z"),
    ("y ~ te(x, z)", r"s\(x\)\*s\(z\)"),
    ("y ~ x + (1|g)", r"Write re\(g\)\."),
    ("y ~ x + (x | g)", r"re\(g\) \+ x:re\(g\)"),
    ("y ~ x + 1|g", r"re\(g\)"),
    ("y ~ x + x^2", r"I\(x\*\*2\)"),
    ("y ~ x + x**2", r"I\(x\*\*2\)"),
    ("y ~ x - offset(z)", r"offset\(-x\)"),
    ("s(x)", "Expected a formula"),
    ("y + z ~ x", "one response"),
    ("y ~ s(x", r"Cannot read the formula 'y ~ s\(x'"),
    ("y ~ s(y)", "'y' is also among the predictors"),
    ("y ~ re('g')", "without quotes"),
    ("y ~ kernel(kinship)", r"write ped\("),
    ("y ~ re(g:h)", r"re\(g\):re\(h\)"),
    ("y ~ np.log(s(x))", "must be a factor"),
    ("y ~ x.rank()", "depends on the other rows"),
    ("y ~ np.log(flag)", r"np.log\(flag\) is -inf where 'flag' is 0"),
    ("y ~ C(g, levels=['a', 'b'])", "leaves out 'c'"),
    ("y ~ C(g, Treatment('d'))", "contrasts of.*'d'"),
    ("y ~ C(g, [[1, 1], [0, 0], [1, 1]])", "3 rows and 2 independent columns"),
    ("y ~ I(w & 2)", "'w' holds other values"),
    ("y ~ offset(poly(z, 2))", "2 columns"),
    ("y ~ s(x) + x", r"Collinear.*s\(x\) and x"),
    ("y ~ g + C(g)", r"Collinear.*g and C\(g\)"),
    ("y ~ s(x):g", r"Write s\(x\)\*g"),
    ("y ~ s(x) + s(x):s(z)", r"Write s\(x\)\*s\(z\)"),
    ("y ~ 0 + s(x)", "needs its intercept"),
    ("y ~ s(x) + s(x, kind='linear')*g", r"s\(x\) and s\(x, kind='linear'\)"),
    ("y ~ s(x, period=-1)", "positive number, not -1"),
    ("y ~ s(w, period=1)", "'w' is at one point of the cycle"),
    ("y ~ s(x - 1.5, period=1e9)", "one point of the cycle"),
    ("y ~ s(x, kind='matern', length=1e9)", "makes the kernel constant"),
    ("y ~ s(x, nu=1.5)", "nu= does not apply"),
    ("y ~ s(x, kind='matern', nu=2)", "0.5, 1.5, 2.5"),
    ("y ~ s(x, z, w, flag)", 'kind="matern"'),
    ("y ~ s(x, g)", "'g' holds text"),
    ("y ~ s(x, id=person)", "id= is for"),
    ("y ~ re(g)*ped(kinship)", "cannot enter the interaction"),
]
TABLES = [
    ("y ~ s(x)", changed("x", "1,5", data=TEXT), {}, "'x'.*'1,5'.*to_numeric"),
    ("y ~ s(x)", changed("x", " 3 ", [0], TEXT), {}, "'x'.*' 3 '.*to_numeric"),
    ("y ~ s(x)", changed("x", "n/a"), {}, "'x'.*'n/a'.*to_numeric"),
    ("y ~ x", changed("x", "n/a", data=TEXT), {}, "'x'.*'n/a'.*to_numeric"),
    ("y ~ s(np.log(x))", changed("x", "n/a"), {}, "'x' holds text.*to_numeric"),
    ("y ~ s(x)", changed("y", "n/a"), {}, "'y'.*'n/a'.*to_numeric"),
    ("y ~ s(x)", DATA.assign(x=pd.date_range("2020", periods=len(DATA)).astype(str)), {}, "to_datetime"),
    ("y ~ s(x)", changed("x", np.inf), {}, "'x' holds inf"),
    ("y ~ s(x)", changed("x", np.inf).astype(object), {}, "'x' holds inf"),
    ("y ~ C(w)", changed("w", np.inf), {}, "'w' holds inf"),
    ("y ~ s(x)", changed("y", -np.inf), {}, "'y' holds -inf"),
    ("y ~ s(x)", DATA.assign(x=4), {}, "'x' is 4 in every row"),
    ("y ~ g", DATA.assign(g="a"), {}, "g has the one level 'a'"),
    ("y ~ s(x)", changed("w", -2), {"weights": "w"}, "'w' holds -2"),
    ("y ~ s(x)", changed("w", np.inf), {"weights": "w"}, "'w' holds inf"),
    ("y ~ s(x)", COUNTS, {"family": "bernoulli"}, "'y' holds 2.0, 3.0"),
    ("y ~ s(x)", COUNTS, {"family": "binomial"}, "'y' holds 2.0.*trials"),
    ("y ~ s(x)", changed("y", -1, data=COUNTS), {"family": "poisson"}, "'y' holds -1"),
    ("y ~ s(x)", changed("y", -1, data=COUNTS), {"family": "negative_binomial"}, "'y' holds -1"),
    ("y ~ s(x)", changed("y", 0, data=COUNTS), {"family": "gamma"}, "'y' holds 0"),
    ("y ~ s(x)", DATA.assign(y=1), {"family": "bernoulli"}, "'y' is 1 in every row"),
    ("y ~ s(x)", DATA.assign(y="no"), {"family": "bernoulli"}, "'y' is 'no' in every row"),
    ("y ~ s(x)", DATA.assign(y=0), {"family": "poisson"}, "'y' is 0 in every row"),
    ("g ~ s(x)", DATA, {"family": "bernoulli"}, "'g' holds the labels 'a', 'b', 'c'"),
    ("h ~ s(x)", DATA, {}, 'family="bernoulli"'),
    ("y ~ s(x)", DATA[:0], {}, "0 of 0 rows"),
    ("y ~ s(x) + z", DATA.assign(z=np.nan), {}, r"0 of 120 rows.*'z' \(120\)"),
    ("y ~ s(x) + z + w", changed("z", np.nan, range(3, 120)), {}, r"3 of 120 rows.*4 unp.*'z' \(117\)"),
    ("y ~ s(x)", DATA.assign(w=0), {"weights": "w"}, "120 have zero weight"),
    ("y ~ s(x)", changed("x", np.nan), {"missing": "raise"}, r"'x' \(1\)"),
    ("y ~ s(x)", DATA.rename(columns={"z": "x"}), {}, "2 columns named 'x'"),
    ("y ~ x", DATA.assign(x=[[1, 2]] * len(DATA)), {}, "'x' holds a list"),
    ("y ~ s(x, period='7')", DATA.assign(x=pd.date_range("2020", periods=len(DATA))), {}, "with a unit"),
    ("y ~ s(x)", DATA.to_numpy(), {}, "got ndarray"),
]
OPTIONS = [
    ({"famly": "poisson"}, "Did you mean 'family'"),
    ({"family": "poison"}, "Did you mean 'poisson'"),
    ({"family": sm.families.Binomial(sm.families.links.Cauchy())}, "Unknown link"),
    ({"family": "poisson", "link": "logit"}, "logit link does not suit the poisson"),
    ({"family": sm.families.Tweedie()}, "no family 'tweedie'"),
    ({"method": "REML"}, "Did you mean 'reml'"),
    ({"method": "gacv"}, "gaussian"),
    ({"alpha": 1.4}, "REML has none"),
    ({"measure": "unifrom"}, "Did you mean 'uniform'"),
    ({"missing": "dorp"}, "Did you mean 'drop'"),
    ({"weights": "ww"}, "Did you mean 'w'"),
    ({"weights": "g"}, "'g' holds text"),
    ({"weights": np.ones(5)}, "each of 120 rows"),
    ({"weights": DATA["w"][1:]}, "index of weights"),
    ({"ar1": ("subjct", "x")}, "Did you mean 'subject'"),
    ({"ar1": "subject"}, "one row for each time"),
    ({"smoothing": pd.DataFrame({"term": ["s(x)"], "lambda": [1], "nu": [2]})}, "0.5, 1.5, 2.5"),
    ({"ar1": ()}, "two column names"),
    ({"ar1": True}, "two column names"),
    ({"smoothing": 0.1}, "takes a table"),
    ({"smoothing": pd.DataFrame({"term": ["s(x)"], "lambda": [-1]})}, "positive"),
    ({"smoothing": pd.DataFrame({"term": ["s(z)"], "lambda": [1]})}, r"the model has 's\(x\)'"),
]
NEW_DATA = [
    (changed("g", "d"), "'g' has the level 'd'.*'a', 'b', 'c'"),
    (DATA.drop(columns="x"), "lack the column 'x'"),
    (DATA.rename(columns={"flag": "Flag"}), "Did you mean 'Flag'"),
    (changed("x", np.inf), "'x'.* inf"),
    (changed("x", "n/a"), "'x'.*'n/a'"),
    (DATA["x"], "got Series"),
]
CALLS = [
    (lambda fit: fit.predict(terms=["s(zz)"]), r"Did you mean 's\(z\)'"),
    (lambda fit: fit.get_prediction(terms="flg"), "Did you mean 'flag'"),
    (lambda fit: fit.predict(terms="s(x, kind='linear')"), "Unknown term"),
    (lambda fit: fit.predict(terms="s(x) + g"), "Unknown term"),
    (lambda fit: fit.predict(terms=0), "Unknown term"),
    (lambda fit: fit.predict(which="response"), "'mean', 'linear'"),
    (lambda fit: fit.effect("z"), r"Unknown term 'z'.*'s\(z\)'"),
    (lambda fit: fit.conf_int(95), "alpha"),
    (lambda fit: fit.difference("x", "g", "a", "d"), "'g' has no level 'd'.*'a', 'b', 'c'"),
    (lambda fit: fit.difference("x", "gg", "a", "b"), "Did you mean 'g'"),
    (lambda fit: fit.scores({"one": ["s(zz)"]}), r"Did you mean 's\(z\)'"),
    (lambda fit: fit.scores(["s(z)"]), "Expected groups"),
    (lambda fit: fit.scores({"one": None}), "'one'"),
    (lambda fit: fit.scores({"one": [None]}), "'one'"),
    (lambda fit: fit.dcor({"y": ["s(z)"]}), "cannot be called 'y'"),
    (lambda fit: fit.dcor({"one": ["s(z)"]}, adjust=["flg"]), "Did you mean 'flag'"),
    (lambda fit: fit.dcor({"one": ["s(z)"]}, id="person"), "pedigree="),
    (lambda fit: fit.dcor({"one": ["s(z)"]}, permutations=-1), "permutations"),
]


@pytest.fixture(scope="module")
def fitted():
    return fit()


@pytest.mark.parametrize(("formula", "message"), FORMULAS)
def test_wrong_formula(formula, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fit(formula)


@pytest.mark.parametrize(("formula", "data", "options", "message"), TABLES)
def test_wrong_data(formula, data, options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fit(formula, data, **options)


@pytest.mark.parametrize(("options", "message"), OPTIONS)
def test_wrong_option(options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fit("y ~ s(x)", **options)


@pytest.mark.parametrize("entry", AT_NEW_ROWS)
@pytest.mark.parametrize(("new", "message"), NEW_DATA)
def test_wrong_new_data(fitted, entry, new, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        AT_NEW_ROWS[entry](fitted, new)


@pytest.mark.parametrize(("call", "message"), CALLS)
def test_wrong_call(fitted, call, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        call(fitted)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("C(row)", r"20,000 levels; the limit is [\d,]+"),
        ("C(row % 200)*C(row // 200)", r"[\d,]+ columns.*the limit is"),
        ("s(x)*C(row % 2500)", r"[\d,]+ columns.*the limit is"),
        ("*".join(f"s(x + {k})" for k in range(10)), r"59,0\d\d columns.*limit is.*Cross fewer"),
        ("*".join(f"s(x + {k})" for k in range(30)), r"[\d,]+ terms or more; the limit is"),
        (f"({'+'.join(f's(x + {k})' for k in range(10))})**10", "products or more; the limit is"),
        ("kernel(K)", "20,000 objects; the limit is"),
    ],
)
def test_a_model_past_a_limit_is_refused_quickly(terms, message):
    row = np.arange(20_000)
    data, start = pd.DataFrame({"row": row, "x": np.sin(row), "y": np.cos(row)}), time.process_time()
    with pytest.raises(ssa.SSANOVAError, match=message):
        fit(f"y ~ {terms}", data, context={"K": np.broadcast_to(1.0, (20_000, 20_000))})
    assert time.process_time() - start < 2
