"""What models mean, and what is said about their mistakes, through HTTP."""

import pytest

from tests.exact.asking import ask, pointer, refusal

COLUMNS = {
    "y": [1.5, -0.5, 2.5, 0.5],
    "n": [3, 0, 2.5, 1],
    "at": [0, 1, 2, 1],
    "site": ["north", "south", "north", "St Ann"],
    "visitor": ["south", "north", "east", "north"],
    "soil": [2, 7, 2, 4],
    "gap": [1, None, 2, 3],
}
MU = "mu ~ normal(0, 1)"


def custom(*statements, observed=("y",), **table):
    data = table if "columns" in table or "rows" in table else {"columns": COLUMNS, **table}
    return {"type": "custom", "statements": statements, "observed": observed, "data": data}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y ~ normal(mu, sigm)", "unknown name `sigm`; did you mean `sigma`?"),
        ("y ~ norml(mu, 1)", "did you mean `normal`?"),
        ("y ~ normal(mu)", "is written `normal(mean, sd)`"),
        ("y ~ normal(mu, 1, lowr=0)", "did you mean `lower`?"),
        ("y ~ normal(b, 1)", "lengths differ: 4 rows against 2 elements"),
        ("y ~ normal(u, 1)", "writing `name[site]`"),
        ("y ~ normal(b[2], 1)", "index 2 is out of range"),
        ("y ~ normal(b[at], 1)", "index 2 in row 2 is out of range"),
        ("y ~ normal(u[0], 1)", "unknown label"),
        ("y ~ normal(u[visitor], 1)", '"east" in row 2 of `visitor` is not a label'),
        ("y ~ normal(mu * site, 1)", "holds labels"),
        ("y ~ normal(mu, soil - 2)", "`sd` of `normal` must be above 0, but is 0 in row 0"),
        ("y ~ gamma(2, sigma)", "must be above 0, but is -0.5 in row 1"),
        ("y ~ normal(mu, 1, lower=0)", "but is -0.5 in row 1"),
        ("y ~ normal(mu, 1, censored=soil)", "`censored` must be 0 or 1, but is 2 in row 0"),
        ("y ~ mixture([0.5, 0.6], [normal(0, 1), normal(mu, 1)])", "must add up to 1"),
        ("y ~ mvnormal(b, [[1, 2], [2, 1]])", "positive definite"),
        ("log(y) ~ normal(mu, 1)", "must be a name"),
        ("y normal(mu, 1)", "a statement is"),
        ("y ~ normal(mu, 1", "cannot be read"),
        ("y ~ normal(mu, 1);", "leave out the `;`"),
        ("y ~ normal(mu * ad spend, 1)", "needs backticks"),
        ("y ~ normal(mu, sigma=1)", "is written `normal"),
    ],
)
def test_a_mistake_names_its_statement(client, statement, message):
    model = custom(MU, "sigma ~ half_normal(1)", "b[2] ~ normal(0, 1)", "u[site] ~ normal(0, 1)", statement)
    problem = refusal(client, "posterior", model)
    assert message in problem["detail"]
    assert statement in problem["detail"]
    assert pointer(problem) == "/model/statements/4"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (custom(MU, "n ~ poisson(exp(mu))", observed=["n"]), "a whole number, 0 or more, but is 2.5 in row 2"),
        (custom(MU, "y ~ normal(mu, 1)", observed=[]), "list it in `observed`"),
        (custom(MU), "No statement gives this a distribution"),
        (custom(MU, MU, "y ~ normal(mu, 1)"), "already defined by statement 0"),
        (custom("a ~ normal(b, 1)", "b = a + 1", "y ~ normal(a, 1)"), "depends on itself"),
        (custom("u[site] ~ normal(at, 1)", "y ~ normal(u[site], 1)"), "`at` needs one value for each `site`"),
        (custom("a ~ normal(0, 1, lower=2, upper=1)", "y ~ normal(a, 1)"), "no values to take"),
        (custom("b[10**7] ~ normal(0, 1)", "y ~ normal(b[0], 1)"), "past the limit"),
        (custom(MU, "y ~ normal(mu + gap, 1)"), "Column `gap` has no value in row 1"),
        (custom(MU, "y ~ normal(mu, 1)", columns={"y": [1, "n/a"]}), 'Row 1 of column `y` is the label "n/a"'),
        (custom(MU, "y ~ normal(mu, 1)", columns={"y": [1, True]}), "true or false"),
        (custom(MU, "y ~ normal(mu, 1)", columns={"y": [1, 10**400]}), "not a finite number"),
        (custom(MU, "y ~ normal(mu, 1)", columns={"y": [1, 2], "x": [1]}), "Lengths differ"),
        (custom(MU, "y ~ normal(mu, 1)", columns={"y": [1, 2], "X": [[1, 2], [3]]}), "a list of 2 numbers"),
        (custom(MU, "y ~ normal(log(-abs(mu)), 1)"), "Statement 1 has no finite density"),
    ],
)
def test_a_mistake_in_the_whole(client, model, message):
    assert message in refusal(client, "posterior", model)["detail"]


def test_nuts_refuses_a_discrete_parameter(client):
    problem = refusal(client, "posterior", custom("k ~ poisson(3)", "y ~ normal(k, 1)"), method={"type": "nuts"})
    assert "`k` is a discrete parameter" in problem["detail"]
    assert pointer(problem) == "/model/statements/0"


def test_what_is_reported(client):
    model = custom(
        "y ~ normal(fitted + team[site] - team[visitor], 1)  # statements may come in any order",
        "fitted = level[site] + b[0] * soil",
        "u[site] ~ normal(b[1] * soil, 1)",
        "level = u + 1",
        "b[2] ~ normal(0, 1)",
        "team[site | visitor] ~ normal(0, 1)",
    )
    sites = ["St Ann", "north", "south"]
    labelled = [f"{name}[{label}]" for name in ("u", "level", "team") for label in sites]
    assert ask(client, "posterior", model)["parameters"].keys() == {*labelled, "team[east]", "b[0]", "b[1]"}


def test_a_table_gives_one_answer_however_it_is_written(client):
    def answer(**table):
        return ask(client, "posterior", custom(MU, "y ~ normal(mu * x, 1)", **table), seed=1)

    expected = answer(columns={"x": [1, 2], "y": [3, 5]})["parameters"]
    assert answer(rows=[{"x": 1, "y": 3, "note": "a"}, {"y": 5, "x": 2}])["parameters"] == expected
    assert answer(columns={"X": [1.0, 2.0], "Y": [3, 5]})["parameters"] == expected
    dropped = answer(columns={"x": [1, None, 2], "y": [3, 4, 5]}, missing="drop")
    assert (dropped["parameters"], dropped["dropped_rows"]) == (expected, 1)


def test_without_data_the_answer_is_the_prior(client):
    model = custom("mu ~ normal(3, 2)", "twice = 2 * mu", "fitted = mu * x", "y ~ normal(fitted, 1)") | {"data": None}
    parameters = ask(client, "posterior", model, seed=1)["parameters"]
    assert parameters.keys() == {"mu", "twice"}
    assert (parameters["twice"]["mean"], parameters["twice"]["sd"]) == pytest.approx((6, 4), abs=0.25)
