"""Each feature as a user of another tool would script it. Nothing here imports pybridge.

A function reads its input from the current folder, and returns the work to be timed.
"""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from features import COMPARED_ROWS, ITERATIONS, REPLICATES, SIMULATED, TREES, M, Work


def read(name: str = "trial") -> tuple[pd.DataFrame, dict]:
    spec = tomllib.loads(Path(f"{name}.toml").read_text())
    spec["factors"] = [
        name
        for name, column in spec["columns"].items()
        if column["type"] in ("binary", "categorical", "ordinal")
    ]
    return pd.read_csv(f"{name}.csv"), spec


def numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Text as indicators, which keep its gaps."""
    coded = pd.get_dummies(table, drop_first=True).astype(float)
    for name in table.columns.difference(coded.columns):
        coded.loc[table[name].isna(), coded.columns.str.startswith(f"{name}_")] = np.nan
    return coded


def metadata(table: pd.DataFrame, spec: dict) -> dict:
    kinds = {name: "categorical" if name in spec["factors"] else "numerical" for name in table}
    return {"tables": {"trial": {"columns": {name: {"sdtype": kinds[name]} for name in table}}}}


def sdv_detect() -> Work:
    from sdv.metadata import Metadata

    table = pd.read_csv("trial.csv")
    return lambda: Metadata.detect_from_dataframes({"trial": table})


def sdv_fitter(kind: str = "GaussianCopula", rows: int | None = None) -> Work:
    from sdv import single_table
    from sdv.metadata import Metadata

    table, spec = read()

    def fit() -> object:
        described = Metadata.load_from_dict(metadata(table, spec))
        synthesizer = getattr(single_table, f"{kind}Synthesizer")(described)
        synthesizer.fit({"trial": table[:rows]})
        return synthesizer

    return fit


def sdv_fit() -> Work:
    fit = sdv_fitter()
    return lambda: fit().save("sdv-out.pkl")


def sdv_store() -> Work:
    """The model that is sampled from. What it was fitted on does not change that cost."""
    fit = sdv_fitter(rows=500)
    return lambda: Path("sdv.pkl").exists() or fit().save("sdv.pkl")


def sdv_sample() -> Work:
    from sdv.utils import load_synthesizer

    model, people = load_synthesizer("sdv.pkl"), Path("trial.csv").read_bytes().count(b"\n") - 1
    return lambda: model.sample(people)["trial"]


def sdv_generate(kind: str = "GaussianCopula") -> Work:
    fit, people = sdv_fitter(kind), Path("trial.csv").read_bytes().count(b"\n") - 1
    return lambda: fit().sample(people)["trial"]


def sdv_tvae() -> Work:
    return sdv_generate("TVAE")


def sdv_power() -> Work:
    from statsmodels.api import OLS, add_constant

    sample = sdv_sample()

    def significant() -> bool:
        table = sample()[["score", "arm"]].dropna()
        return OLS(table.score, add_constant(table.arm)).fit().pvalues["arm"] < 0.05

    return lambda: np.mean([significant() for _ in range(2 * REPLICATES)])  # with no effect too


def sdmetrics() -> Work:
    """Its two reports, its quickest detection score, and distances to the nearest real row."""
    from sdmetrics.reports import DiagnosticReport, QualityReport
    from sdmetrics.single_table import DCRBaselineProtection, LogisticDetection

    table, spec = read()
    both = [{"trial": table}, {"trial": pd.read_csv("synthetic.csv")}]
    some, described = [{"trial": t["trial"][:COMPARED_ROWS]} for t in both], metadata(table, spec)

    def score() -> object:
        quality = QualityReport()
        quality.generate(*both, described, verbose=False)
        DiagnosticReport().generate(*both, described, verbose=False)
        LogisticDetection.compute(*some, described, "trial")
        DCRBaselineProtection.compute(*some, described, "trial")
        return quality

    return score


def sdmetrics_page() -> Work:
    """The scores, with as many columns drawn as pybridge draws. The browser does the drawing."""
    from sdmetrics.visualization import get_column_plot

    score, real, synthetic = sdmetrics(), pd.read_csv("trial.csv"), pd.read_csv("synthetic.csv")

    def page() -> None:
        figures = [score().get_visualization("Column Pair Trends", "trial")]
        figures += [get_column_plot(real, synthetic, name) for name in real.columns[:24]]
        parts = [f.to_html(full_html=False, include_plotlyjs=not k) for k, f in enumerate(figures)]
        Path("peer.html").write_text("".join(parts))

    return page


def read_linked(folder: str = "linked") -> tuple[dict[str, pd.DataFrame], dict]:
    """The tables, with the people's first, and their metadata."""
    spec = tomllib.loads(Path("linked.toml").read_text())
    tables = {name: pd.read_csv(f"{folder}/{name}.csv") for name in spec["tables"]}
    key, (people, *children) = spec["id"], tables

    def described(column: pd.Series) -> dict:
        if column.astype(str).head(1000).str.fullmatch(r"\d{4}-\d\d-\d\d").any():
            return {"sdtype": "datetime", "datetime_format": "%Y-%m-%d"}
        kind = "numerical" if column.dtype.kind in "if" else "categorical"
        return {"sdtype": "id" if column.name == key else kind}

    about = {name: {"columns": {c: described(x[c]) for c in x}} for name, x in tables.items()}
    about[people]["primary_key"] = key
    link = {"parent_table_name": people, "parent_primary_key": key, "child_foreign_key": key}
    links = [link | {"child_table_name": child} for child in children]
    return tables, {"tables": about, "relationships": links}


def sdv_detect_linked() -> Work:
    from sdv.metadata import Metadata

    tables = read_linked()[0]
    return lambda: Metadata.detect_from_dataframes(tables)


def sdv_hma() -> Work:
    from sdv.metadata import Metadata
    from sdv.multi_table import HMASynthesizer

    tables, described = read_linked()

    def generate() -> object:
        synthesizer = HMASynthesizer(Metadata.load_from_dict(described), verbose=False)
        synthesizer.fit(tables)
        people = next(iter(tables))
        return synthesizer.sample(len(tables[people]), people)

    return generate


def sdmetrics_linked() -> Work:
    """Its two reports, which score no analysis and no disclosure."""
    from sdmetrics.reports import DiagnosticReport, QualityReport

    (real, described), (synthetic, _) = read_linked(), read_linked("linked-synthetic")
    reports = (QualityReport, DiagnosticReport)
    return lambda: [x().generate(real, synthetic, described, verbose=False) for x in reports]


def miceforest() -> Work:
    from miceforest import ImputationKernel

    table, spec = read()
    table = table.astype(dict.fromkeys(spec["factors"], "category"))

    def impute() -> pd.DataFrame:
        kernel = ImputationKernel(table, M, save_all_iterations_data=False, random_state=1)
        kernel.mice(ITERATIONS, num_threads=1)
        return pd.concat([kernel.complete_data(k) for k in range(M)])

    return impute


def statsmodels_mice() -> Work:
    from statsmodels.imputation.mice import MICEData

    table = read()[0]

    def completed() -> pd.DataFrame:
        chain = MICEData(numbers(table))
        chain.update_all(ITERATIONS)
        return chain.data

    return lambda: pd.concat({k: completed() for k in range(M)})


def statsmodels_pooled() -> Work:
    from statsmodels.regression.linear_model import OLS

    impute = statsmodels_mice()

    def pooled() -> tuple[float, float]:
        tables = [table.assign(one=1) for _, table in impute().groupby(level=0)]
        fits = [OLS(table.score, table[["one", "arm", "x0"]]).fit() for table in tables]
        effects, errors = np.array([(fit.params["arm"], fit.bse["arm"]) for fit in fits]).T
        return effects.mean(), np.mean(errors**2) + (1 + 1 / M) * effects.var(ddof=1)

    return pooled


def statsmodels_linear() -> Work:
    from statsmodels.regression.linear_model import OLS

    table = read("cohort")[0]
    return lambda: (
        OLS(table.score, numbers(table.drop(columns="score")).assign(one=1)).fit().conf_int()
    )


def statsmodels_weighting() -> Work:
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.regression.linear_model import WLS

    table, spec = read("cohort")

    def effect() -> pd.DataFrame:
        x = numbers(table[spec["baseline"]]).assign(one=1)
        score = Logit(table.arm, x).fit(disp=False).predict()
        weights = 1 / np.where(table.arm, score, 1 - score)
        return (
            WLS(table.score, table[["arm"]].assign(one=1), weights).fit(cov_type="HC0").conf_int()
        )

    return effect


def _regression(name: str) -> tuple[pd.Series, Work]:
    """The outcome, and what makes the design of the arm and the baseline."""
    table, spec = read(name)
    return table.score, lambda: numbers(table[["arm", *spec["baseline"]]])


def statsmodels_standardized() -> Work:
    from statsmodels.discrete.discrete_model import Logit

    y, x = _regression("responders")

    def effect() -> np.ndarray:
        fit = Logit(y, design := x().assign(one=1)).fit(disp=False)
        arms = [design.assign(arm=arm).to_numpy() for arm in (1, 0)]
        risks = [fit.predict(each) for each in arms]
        treated, control = (
            p * (1 - p) @ each / len(p) for p, each in zip(risks, arms, strict=True)
        )
        gradient = treated - control
        return np.mean(risks[0] - risks[1]), gradient @ fit.cov_params() @ gradient

    return effect


def statsmodels_negative_binomial() -> Work:
    from statsmodels.discrete.discrete_model import NegativeBinomial

    y, x = _regression("counts")
    return lambda: NegativeBinomial(y, x().assign(one=1)).fit(maxiter=500, disp=False).conf_int()


def statsmodels_proportional_odds() -> Work:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    y, x = _regression("ratings")
    return lambda: OrderedModel(y, x(), distr="logit").fit(method="bfgs", disp=False).conf_int()


def statsmodels_cluster_robust() -> Work:
    from statsmodels.regression.linear_model import OLS

    (y, x), groups = _regression("clinics"), {"groups": pd.read_csv("clinics.csv").clinic}
    return lambda: OLS(y, x().assign(one=1)).fit(cov_type="cluster", cov_kwds=groups).conf_int()


def statsmodels_aipw() -> Work:
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.regression.linear_model import OLS

    y, x = _regression("dropout")

    def effect() -> pd.DataFrame:
        design, seen = x().assign(one=1), y.notna()
        chance = Logit(seen, design).fit(disp=False).predict()
        expected = OLS(y[seen], design[seen]).fit().predict(design)
        augmented = expected + (y - expected).fillna(0) / chance
        return OLS(augmented, design).fit(cov_type="HC0").conf_int()

    return effect


def statsmodels_simulation() -> Work:
    """A bare loop, which keeps no results on disk and counts no failures."""
    from statsmodels.regression.linear_model import OLS

    table = pd.read_csv("plain.csv")

    def replicate(seed: int) -> list[float]:
        rows = table.sample(frac=1, replace=True, random_state=seed)[
            ["score", "arm", "x0"]
        ].dropna()
        fit = OLS(rows.score, rows[["arm", "x0"]].assign(one=1)).fit()
        return [fit.params["arm"], fit.bse["arm"], *fit.conf_int().loc["arm"]]

    return lambda: pd.DataFrame(map(replicate, range(SIMULATED))).describe()


def statsmodels_cox() -> Work:
    from statsmodels.duration.hazard_regression import PHReg

    table = read("survival")[0]
    x = table.drop(columns=["days", "died"])
    return lambda: PHReg(table.days, numbers(x), table.died, ties="efron").fit().conf_int()


def lifelines() -> Work:
    from lifelines import CoxPHFitter

    table = read("survival")[0]
    return lambda: CoxPHFitter().fit(numbers(table), "days", "died").confidence_intervals_


def scikit_learn_forests() -> Work:
    """One forest per incomplete column, on 70% of the people: a part of a diagnosis."""
    from sklearn.ensemble import RandomForestClassifier

    table = read()[0]
    gaps = table.isna().loc[:, table.isna().any()]
    x, cut = numbers(table.assign(**gaps)), int(0.7 * len(table))

    def forests() -> None:
        for name, y in gaps.items():
            others = x.drop(columns=name)
            RandomForestClassifier(TREES).fit(others[:cut], y[:cut]).predict_proba(others[cut:])

    return forests


def iterative_imputer() -> Work:
    """With categories as numbers, and conditional means for draws: an easier job."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    table = read()[0]
    return lambda: IterativeImputer(max_iter=ITERATIONS).fit_transform(numbers(table))
