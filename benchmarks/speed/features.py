"""What is timed: per feature its command, and its peers. Its call has its name in calls.py."""

from collections.abc import Callable
from typing import NamedTuple

Work = Callable[[], object]

M = ITERATIONS = 5
REPLICATES = 20  # of a power calculation
TREES = 100
COMPARED_ROWS = 3000  # as many as pybridge gives its classifiers


class Feature(NamedTuple):
    command: str
    peers: dict[str, str]  # a tool's name, and its job as module:function[:argument]


_IMPUTING = f"--m {M} --iterations {ITERATIONS} --seed 1"
_EXACT = "--missing complete_cases --adjust all --seed 1"
_SCORING = "evaluate trial.csv synthetic.csv"

FEATURES = {
    "init": Feature("init trial.csv --arm arm --out out.toml", {"SDV": "peers:sdv_detect"}),
    "generate": Feature("generate trial.csv --out out.csv --seed 1", {"SDV": "peers:sdv_generate"}),
    "fit": Feature("fit trial.csv --out out.json --seed 1", {"SDV": "peers:sdv_fit"}),
    "sample": Feature("sample model.json --out out.csv --seed 1", {"SDV": "peers:sdv_sample"}),
    "impute": Feature(
        f"impute trial.csv --out out.csv {_IMPUTING}",
        {
            "mice": "calls:impute:r",
            "statsmodels": "peers:statsmodels_mice",
            "miceforest": "peers:miceforest",
        },
    ),
    "evaluate": Feature(_SCORING, {"SDMetrics": "peers:sdmetrics"}),
    "evaluate_page": Feature(f"{_SCORING} --out out.html", {"SDMetrics": "peers:sdmetrics_page"}),
    "ampute": Feature(
        "ampute complete.csv --scenario scenario.toml --out out.csv --seed 1",
        {"mice": "peers:mice_ampute"},
    ),
    "diagnose": Feature(
        f"diagnose trial.csv --trees {TREES} --seed 1",
        {"scikit-learn": "peers:scikit_learn_forests"},
    ),
    "linear": Feature(f"estimate cohort.csv {_EXACT}", {"statsmodels": "peers:statsmodels_linear"}),
    "cox": Feature(
        f"estimate survival.csv {_EXACT}",
        {"lifelines": "peers:lifelines", "statsmodels": "peers:statsmodels_cox"},
    ),
    "weighting": Feature(
        f"estimate cohort.csv --estimator weighting {_EXACT}",
        {"statsmodels": "peers:statsmodels_weighting"},
    ),
    "pooled": Feature(
        f"estimate trial.csv --missing mi --adjust x0 {_IMPUTING}",
        {"mice": "calls:pooled:r", "statsmodels": "peers:statsmodels_pooled"},
    ),
    "msm": Feature(
        f"estimate course.csv --estimator msm --adjust x0 --bootstrap 0 {_IMPUTING}",
        {"mice": "calls:msm:r"},
    ),
    "power": Feature(
        f"power model.json --rows {{rows}} --missing complete_cases --replicates {REPLICATES} "
        "--jobs 1 --seed 1",
        {"SDV": "peers:sdv_power"},
    ),
    "study": Feature(
        "study study.toml --out out --replicates 2 --jobs 1 --seed 1", {"mice": "calls:study:r"}
    ),
    "linked_init": Feature("init linked --out out.toml", {"SDV": "peers:sdv_detect_linked"}),
    "linked_generate": Feature(
        "generate linked --spec linked.toml --out out --seed 1", {"SDV": "peers:sdv_hma"}
    ),
    "linked_evaluate": Feature(
        "evaluate linked linked-synthetic --spec linked.toml",
        {"SDMetrics": "peers:sdmetrics_linked"},
    ),
    "neural_ode": Feature(
        "generate trial.csv --method neural_ode --out out.csv --seed 1", {"SDV": "peers:sdv_tvae"}
    ),
}
