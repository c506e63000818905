"""What is timed: per feature its command, and its peers. Its call has its name in calls.py.

A peer's job is in peers.py, or in peers.R if it is named by an R package.
"""

from collections.abc import Callable
from typing import NamedTuple

Work = Callable[[], object]

M = ITERATIONS = 5
REPLICATES = 20  # of a power calculation
SIMULATED = 100  # replicates of a user's own study
TREES = 100
COMPARED_ROWS = 3000  # as many as pybridge gives its classifiers


class Feature(NamedTuple):
    command: str  # none if it is only a call
    peers: dict[str, str]  # a tool's name, and its job as module:function[:argument]


_IMPUTING = f"--m {M} --iterations {ITERATIONS} --seed 1"
_EXACT = "--missing complete_cases --adjust all --seed 1"
FORMULA = "score~arm+x0"
_SCORING = "evaluate trial.csv synthetic.csv"

FEATURES = {
    "init": Feature("init trial.csv --arm arm --out out.toml", {"SDV": "peers:sdv_detect"}),
    "generate": Feature(
        "generate trial.csv --out synthetic.csv --seed 1", {"SDV": "peers:sdv_generate"}
    ),
    "plain_draw": Feature(
        "generate trial.csv --no-replica --out out.csv --seed 1", {"SDV": "peers:sdv_generate"}
    ),
    "fit": Feature("fit trial.csv --out model.json --seed 1", {"SDV": "peers:sdv_fit"}),
    "sample": Feature("sample model.json --out out.csv --seed 1", {"SDV": "peers:sdv_sample"}),
    "impute": Feature(
        f"impute trial.csv --out out.csv {_IMPUTING}",
        {
            "mice": "mice:impute",
            "statsmodels": "peers:statsmodels_mice",
            "miceforest": "peers:miceforest",
        },
    ),
    "impute_fit": Feature(
        f"impute plain.csv --fit {FORMULA} --out out.csv {_IMPUTING}",
        {"mice": "mice:impute_fit", "statsmodels": "peers:statsmodels_pooled"},
    ),
    "imputation_page": Feature(
        f"impute plain.csv --report out.html --out out.csv {_IMPUTING}",
        {"mice": "mice:imputation_page"},
    ),
    "transformer": Feature("", {"scikit-learn": "peers:iterative_imputer"}),
    "evaluate": Feature(_SCORING, {"SDMetrics": "peers:sdmetrics"}),
    "evaluate_page": Feature(f"{_SCORING} --out out.html", {"SDMetrics": "peers:sdmetrics_page"}),
    "ampute": Feature(
        "ampute complete.csv --scenario scenario.toml --out out.csv --seed 1",
        {"mice": "mice:ampute"},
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
    "standardized": Feature(
        f"estimate responders.csv --estimator risk_difference {_EXACT}",
        {"statsmodels": "peers:statsmodels_standardized"},
    ),
    "negative_binomial": Feature(
        f"estimate counts.csv --estimator negative_binomial {_EXACT}",
        {"statsmodels": "peers:statsmodels_negative_binomial"},
    ),
    "proportional_odds": Feature(
        f"estimate ratings.csv --estimator proportional_odds {_EXACT}",
        {"statsmodels": "peers:statsmodels_proportional_odds"},
    ),
    "cluster_robust": Feature(
        f"estimate clinics.csv {_EXACT}", {"statsmodels": "peers:statsmodels_cluster_robust"}
    ),
    "aipw": Feature(
        "estimate dropout.csv --missing aipw --adjust all --seed 1",
        {"statsmodels": "peers:statsmodels_aipw"},
    ),
    "mmrm": Feature(
        "estimate visits.csv --estimator mmrm --variance kr_linear --adjust all --seed 1",
        {"mmrm": "mmrm:kenward_roger"},
    ),
    "jump_to_reference": Feature(
        "estimate visits.csv --missing j2r --adjust all --seed 1", {"mmrm": "mmrm:jackknife"}
    ),
    "estimate_page": Feature(f"estimate cohort.csv {_EXACT} --out out.html", {}),
    "pooled": Feature(
        f"estimate trial.csv --missing mi --adjust x0 {_IMPUTING}",
        {"mice": "mice:pooled", "statsmodels": "peers:statsmodels_pooled"},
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
    "simulate": Feature(
        "study simulation.toml --out out --jobs 1", {"statsmodels": "peers:statsmodels_simulation"}
    ),
    "neural_ode": Feature(
        "generate trial.csv --method neural_ode --out out.csv --seed 1", {"SDV": "peers:sdv_tvae"}
    ),
}
