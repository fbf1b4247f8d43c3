"""Statements, expressions and formulas: mostly grammatical, so that they get as far as the kernels, and some not."""

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.fuzz import INPUTS, SEED

TABLE = {
    "columns": {
        "y": [0.5, 1.5, 2.0, 0.1, 3.0, 1.0],
        "k": [0, 1, 1, 0, 1, 0],
        "n": [3, 1, 4, 1, 5, 9],
        "x": [-1.0, 0.0, 1.0, 2.0, 3.0, 1e6],
        "same": [2] * 6,
        "g": ["A", "B", "A", "C", "B", "A"],
        "h": ["u", "u", "u", "v", "v", "v"],
        "X": [[1, 0], [0, 1], [1, 1], [2, 1], [0, 0], [1, 3]],
    }
}
NEW = {"columns": {name: values[:2] for name, values in TABLE["columns"].items()} | {"g": ["B", "unseen"]}}
CHAINS = [{"type": name, "chains": 2, "warmup": 10, "draws": 10} for name in ("nuts", "metropolis", "gibbs")]
APPROXIMATIONS = [{"type": name, "chains": 1, "draws": 50} for name in ("laplace", "importance", "vi")]
DECLARATIONS = ["a ~ normal(0, 1)", "s ~ half_normal(1)", "b[2] ~ normal(0, 1)", "t[g] ~ normal(0, 1)"]
DISTRIBUTIONS = {
    0: "flat",
    1: "half_normal half_cauchy exponential bernoulli poisson geometric categorical dirichlet lkj",
    2: "normal cauchy laplace logistic lognormal gamma inverse_gamma weibull pareto beta uniform mvnormal binomial "
    "negative_binomial",
    3: "student_t beta_binomial",
}
OUTCOMES = [("normal", "y"), ("normal", "log(y)"), ("student_t", "x"), ("bernoulli", "k"), ("poisson", "n")]
OUTCOMES += [("negative_binomial", "n"), ("lognormal", "y"), ("weibull", "y"), ("binomial", "k")]


def words(text):
    return st.sampled_from(text.split())


def filled(template, *parts):
    return st.builds(template.format, *parts)


def expressions(names):
    return st.recursive(
        words(names) | words("0 1 2 0.5 -1 7 1e308 1e-320"),
        lambda inner: st.one_of(
            filled("({} {} {})", inner, words("+ - * / ** @ < >= == and or"), inner),
            filled("{}({})", words("exp log log1p sqrt abs logit inv_logit sum mean min max - not"), inner),
            filled("{}({}, {})", words("min max"), inner, inner),
            filled("where({}, {}, {})", inner, inner, inner),
            filled("{}[{}]", words(names), words("0 1 2 -1 A g h k n 0,1 : a")),
            filled("[{}, {}]", inner, inner),
        ),
        max_leaves=4,
    )


def with_typos(texts):
    def splice(text, position, removed, added):
        position %= len(text)
        return text[:position] + added + text[position + removed :]

    noise = st.text("()[]~=,.:|*+-`'\"\\\n# 0e_") | st.text(max_size=3)
    spliced = st.builds(splice, texts, st.integers(0, 99), st.integers(0, 3), noise)
    return st.sampled_from([texts] * 4 + [spliced]).flatmap(lambda chosen: chosen)


expression = expressions("a s s b t x y n k X g")
option = st.just("") | filled(
    ", {}", filled("{}={}", words("lower upper censored"), expression) | st.just("ordered=True")
)
plain = st.one_of(
    filled("{}(" + ", ".join(["{}"] * arity) + "{})", words(names), *[words("1 s 0.5") | expression] * arity, option)
    for arity, names in DISTRIBUTIONS.items()
)
distribution = st.one_of(plain, plain, filled("mixture([{}, 0.5], [{}, {}])", expression, plain, plain))
statement = st.one_of(
    filled("{} ~ {}", words("y y k n X c c[3] c[h] c[2,2] c[g,2] c[0]"), distribution),
    filled("{} = {}", words("d a"), expression),
    filled("target += {}", expression),
)
term = st.recursive(
    words("x g h n k") | words("x g same X 1 0 `x` y"),
    lambda inner: st.one_of(
        filled("{} {} {}", inner, words("+ + * : - /"), inner),
        filled("{}({})", words("log exp sqrt I C scale center offset abs"), inner),
        filled("({}) ** {}", inner, words("2 2 3 0")),
        filled("({} {} {})", inner, words("| | ||"), words("g h g/h g:h x same")),
    ),
    max_leaves=5,
)


def fuzzed(share, *strategies):
    options = settings(
        max_examples=int(INPUTS * share), phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(SEED)(options(given(*strategies)(test)))


def ask(target, model, method, predicts):
    request = {"model": model, "method": method, "seed": 1}
    target.post(*(("/v1/predict", request | {"new": NEW}) if predicts else ("/v1/posterior", request)))


methods = st.sampled_from(CHAINS) | st.sampled_from(CHAINS + APPROXIMATIONS)


def test_statements(target):
    @fuzzed(0.25, st.lists(with_typos(statement), min_size=1, max_size=2), methods, st.booleans())
    def send(statements, method, predicts):
        observed = sorted({text[0] for text in statements if text[:3] in ("y ~", "k ~", "n ~", "X ~")})
        model = {"type": "custom", "statements": DECLARATIONS + statements, "observed": observed, "data": TABLE}
        ask(target, model, method, predicts and observed)

    send()
    target.assert_unharmed()


def test_expressions(target):
    @fuzzed(0.1, with_typos(expressions("mean covariance mean[0] covariance[0,1]")))
    def send(text):
        model = {"type": "mvnormal", "data": {"rows": TABLE["columns"]["X"]}}
        method = {"type": "exact", "draws": 20}
        target.post("/v1/posterior", {"model": model, "quantities": {"q": text}, "method": method, "seed": 1})

    send()
    target.assert_unharmed()


def test_formulas(target):
    @fuzzed(0.2, st.sampled_from(OUTCOMES), with_typos(filled("~ {}", term)), methods, st.booleans())
    def send(outcome, terms, method, predicts):
        family, response = outcome
        model = {"type": "regression", "formula": f"{response} {terms}", "family": family, "data": TABLE}
        ask(target, model | ({"trials": "n"} if family == "binomial" else {}), method, predicts)

    send()
    target.assert_unharmed()
