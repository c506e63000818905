"""The spec's `[estimand]`: intercurrent events, and the strategy for each reason (ICH E9(R1))."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import asdict

from pybridge.base.documents import Document
from pybridge.table.spec import LARGEST, Label

Strategy = Literal["treatment_policy", "hypothetical", "composite", "while_on_treatment"]
Assumption = Literal["mar", "j2r", "cr", "cir", "lmcf", "retrieved", "retrieved_by_visit"]
REFERENCE_BASED = ("j2r", "cr", "cir")  # the assumptions that borrow from a reference arm
DROPOUT = "dropout"  # the reason of a final run of missed visits that no column explains


class Handling(Document):
    """What follows an intercurrent event. What is not stated comes from the table above it."""

    strategy: Strategy | None = None  # treatment_policy
    impute: Assumption | None = None  # mar
    reference: Label | None = None  # the control arm
    delta: float | None = None  # added to imputed values from the event on
    accumulate: bool | None = None  # δ at the first visit, 2δ at the second, ...
    value: Label | None = None  # of a composite's failure: a score, a level or "baseline"


class ReasonHandling(Handling):
    """The handling of one reason, with any differences by arm."""

    arms: dict[str, Handling] = {}  # noqa: RUF012


class EventColumns(Document):
    """The columns that record one intercurrent event per person. They are empty for none."""

    visit: str | None = None  # the first affected visit; by default the first after the last value
    reason: str | None = None  # by default the name of the `visit` column


class EstimandSpec(ReasonHandling):
    """The events, and their handling by default and by reason. Without events, dropout is one."""

    events: tuple[EventColumns, ...] = ()
    reasons: dict[str, ReasonHandling] = {}  # noqa: RUF012

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it names."""
        names = (name for event in self.events for name in (event.visit, event.reason))
        return tuple(dict.fromkeys(filter(None, names)))

    @property
    def departs_from_mar(self) -> bool:
        """Whether it states, for any reason or arm, an assumption other than MAR or a δ."""
        return any(x.impute not in (None, "mar") or x.delta for _, x in self.tables())

    def tables(self) -> Iterator[tuple[str, Handling]]:
        """Every handling that is stated, with its place in the spec."""
        by_reason = {f"estimand.reasons.{name}": stated for name, stated in self.reasons.items()}
        for place, stated in {"estimand": self, **by_reason}.items():
            yield f"[{place}]", stated
            yield from ((f"[{place}.arms.{arm}]", own) for arm, own in stated.arms.items())

    def handling(self, reason: str, arm: str, control: bool) -> Handling:
        """What applies to one reason in one arm. Control gets a δ only from a table of its own."""
        keys = {"strategy": "treatment_policy", "impute": "mar", "delta": 0.0, "accumulate": False}
        for stated in (self, self.reasons.get(reason, ReasonHandling())):
            shared = _stated(stated)
            if control:
                shared.pop("delta", None)
            keys |= shared | _stated(stated.arms.get(arm, Handling()))
        return Handling(**keys)  # type: ignore[arg-type]


NO_ESTIMAND = EstimandSpec()  # one object, so that documents leave it out as their default


def _stated(handling: Handling) -> dict[str, object]:
    content = asdict(handling)
    return {key: content[key] for key in Handling.__struct_fields__ if content[key] is not None}


def estimand_problems(estimand: EstimandSpec, named: tuple[str, ...]) -> Iterator[str]:
    """What is wrong with an estimand whatever the table. `named` are the spec's other columns."""
    if not all(event.visit or event.reason for event in estimand.events):
        yield "[estimand] Each of `events` needs a `visit` column, a `reason` column or both."
    for name in (name for name in estimand.columns if name in named):
        yield f"Column {name!r} records an intercurrent event. Name it only under [estimand]."
    if not estimand.events and set(estimand.reasons) - {DROPOUT}:
        yield "[estimand] `reasons` needs `events`, which names the columns that hold them."
    for place, stated in estimand.tables():
        if stated.delta is not None and not abs(stated.delta) < LARGEST:
            yield f"{place} `delta` must be finite."
        if stated.impute and stated.strategy in ("composite", "while_on_treatment"):
            yield f"{place} Nothing is imputed under {stated.strategy}. Leave out `impute`."
