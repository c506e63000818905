"""The R engine, which is the reference: `lm`, `glm`, `coxph` and mice, through rpy2."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pybridge.base.errors import InputError, SetupError, suggest
from pybridge.engines.protocol import (
    INFINITE,
    NOT_CONVERGED,
    SEPARATED,
    Chains,
    Draws,
    Family,
    Fit,
)
from pybridge.engines.r import session
from pybridge.engines.r.chained import mice_draws, mice_job
from pybridge.engines.r.install import WITHOUT_R, advice, find_home

if TYPE_CHECKING:
    import pandas as pd

_WORDING = {
    "did not converge": NOT_CONVERGED,
    "numerically 0 or 1": SEPARATED,
    "may be infinite": INFINITE,
}


class REngine:
    """See `Engine`. Making one starts R, or raises `SetupError` with the remedy."""

    name = "r"

    def __init__(self) -> None:
        session.start()

    def glm(
        self,
        x: np.ndarray,
        y: np.ndarray,
        family: Family,
        weights: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> Fit:
        """R's `lm` or `glm` on the design `x`, which holds its own intercept."""
        return _fit(*session.call("fit_glm", x, y, family, weights, offset))

    def cox(
        self,
        x: np.ndarray,
        time: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray | None = None,
        robust: bool = False,
        strata: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> Fit:
        """R's `coxph` with Efron's ties, on a design without an intercept."""
        self.require("survival")
        return _fit(*session.call("fit_cox", x, time, event, weights, bool(robust), strata, offset))

    def negative_binomial(
        self, x: np.ndarray, y: np.ndarray, offset: np.ndarray, weights: np.ndarray | None = None
    ) -> Fit:
        """`MASS::glm.nb`, or the Poisson fit and an infinite theta without overdispersion."""
        self.require("MASS")
        return _fit(*session.call("fit_negative_binomial", x, y, offset, weights))

    def proportional_odds(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
    ) -> Fit:
        """`MASS::polr`, on a design without an intercept and codes 0, 1, ... that all occur."""
        self.require("MASS")
        return _fit(*session.call("fit_proportional_odds", x, y.astype(float), weights))

    def impute(self, chains: Chains, m: int, iterations: int, seed: int) -> Draws:
        """mice's chained equations."""
        imputers = [imputer for imputer in chains.imputers if imputer]
        if outside := next((imputer for imputer in imputers if imputer.outside), None):
            raise InputError(
                f"The imputer {outside.name!r} is a Python function, which the R engine cannot "
                "call. Use the Python engine, or one of mice's imputers."
            )
        for package in ("mice", *{one.r_package for one in imputers if one.r_package}):
            self.require(package)
        settings = int(m), int(iterations), int(seed)
        result, warnings = session.call("run_mice", mice_job(chains), *settings)
        return mice_draws(chains, m, result, warnings)

    def has_imputer(self, method: str) -> bool:
        """Whether mice has this method, or a package has it, as in "miceadds::2l.pmm"."""
        self.require("mice")
        return bool(session.call("has_imputer", method).value[0])

    def version(self, package: str | None = None) -> str | None:
        """The version of R, or of a package. None if that is not installed."""
        reply = session.call("installed_version", package) if package else session.call("r_version")
        return reply.value[0] if reply.value else None

    def require(self, package: str) -> str:
        """Load a package and return its version, or raise `SetupError` with the remedy."""
        version, why = self.version(package), ""
        if version is not None:
            if not (reason := " ".join(session.call("load_failure", package).value[0].split())):
                return version
            why = f" It is installed, but R says: {reason}. An R from conda needs conda's Python."
        raise SetupError(
            f"The R at {find_home()} cannot load the package {package}.{why} In that R, "
            f'run install.packages("{package}"). {advice(find_home())}{WITHOUT_R}'
        )

    def has_package(self, package: str) -> bool:
        """Whether an R package is installed."""
        return bool(session.call("is_installed", package).value[0])

    def package_table(self, package: str, name: str) -> "pd.DataFrame":
        """A table from an installed R package, with its names, types and missing values."""
        from pybridge.engines.r.tables import to_frame

        if not self.has_package(package):
            raise SetupError(
                f"The R at {find_home()} has no package {package!r}. Install it there."
            )
        items = session.call("package_items", package).value
        files = dict(zip(items["names"], items["files"], strict=True))
        if name not in files:
            remedy = suggest(name, files) if files else "It holds no data."
            raise InputError(f"The R package {package} has no data set {name!r}. {remedy}")
        table = session.call("package_table", package, name, files[name]).value
        if table is None:
            raise InputError(f"{name} in the R package {package} is not a table of plain columns.")
        return to_frame(table)


def _fit(fit: dict[str, Any], warnings: list[str]) -> Fit:
    size = len(fit["coefficients"])
    worded = (next((v for k, v in _WORDING.items() if k in text), text) for text in warnings)
    return Fit(
        fit["coefficients"],
        fit["covariance"].reshape(size, size),
        float(fit["deviance"][0]),
        int(fit["residual_df"][0]),
        int(fit["iterations"][0]),
        bool(fit["converged"][0]),
        tuple(dict.fromkeys(worded)),
        tuple(map(float, fit.get("nuisance", ()))),
    )
