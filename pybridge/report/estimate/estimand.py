"""The estimand's five attributes (ICH E9(R1)), and the strategy for each intercurrent event."""

import pandas as pd

from pybridge.analysis import wording
from pybridge.analysis.estimators import choose_estimator
from pybridge.analysis.longitudinal.methods import IMPUTATIONS
from pybridge.analysis.longitudinal.tables import strategies
from pybridge.base.words import counted
from pybridge.report.estimate.view import EstimateView, once, sentence_case
from pybridge.report.page import Block, TableBlock
from pybridge.trial.estimand import NO_ESTIMAND, REFERENCE_BASED
from pybridge.trial.spec import several

_OBSERVED = {
    "treatment_policy": "Analysed",
    "hypothetical": "Set aside",
    "composite": "Count as failure",
    "while_on_treatment": "Set aside",
}


def estimand_blocks(view: EstimateView) -> list[Block]:
    """The table of attributes and, if the spec states strategies, that of the reasons."""
    context = view.context.muted()
    stated = context.trial.schema.estimand != NO_ESTIMAND
    events = strategies(context) if stated else pd.DataFrame()
    names = list(view.variables.values())
    attributes = {
        "Treatment": _treatments(view),
        "Population": _population(view),
        "Variable": _variable(view, names),
        "Intercurrent events": _events(view, events),
        "Population-level summary": _summary(view, names),
    }
    table = pd.DataFrame(attributes.items(), columns=["attribute", "definition"])
    shown = table.rename(columns=str.capitalize)
    blocks = [TableBlock(shown, "The estimand.", labels=2, name="estimand", data=table)]
    return [*blocks, *([_strategy_table(view, events)] if len(events) else [])]


def _treatments(view: EstimateView) -> str:
    context, schema = view.context, view.context.trial.schema
    active = " and ".join(view.arm(context.arm_labels[k]) for k in context.arms)
    control = view.arm(context.arm_labels[schema.control])
    if schema.time_varying:
        return f"Always {active}, against always {control}"
    return f"{active}{', each' * (len(context.arms) > 1)} against {control} (control)"


def _population(view: EstimateView) -> str:
    trial = view.context.trial
    kind = "randomized" if trial.schema.randomized and not trial.schema.time_varying else "observed"
    text = f"The {counted(len(trial), f'{kind} person', f'{kind} people')} in the table"
    if kept := trial.spec.filter if trial.spec else {}:
        terms = (
            f"{name} is {' or '.join(str(x).strip() or 'blank' for x in several(values))}"
            for name, values in kept.items()
        )
        text += f", from its rows where {' and '.join(terms)}"
    return "; ".join([text, *wording.restrictions(view.context)])


def _variable(view: EstimateView, names: list[str]) -> str:
    context, schema = view.context.muted(), view.context.trial.schema
    text = wording.outcome(context, lambda j: names[j])
    if context.endpoint.kind == "time_to_event":
        j = schema.times_to_event[context.endpoint.variable]
        events = " or ".join(map(str, schema.variables[j].events or schema.events))
        return f"The time to an event ({text}), where an event is {schema.names[j]} = {events}"
    return text if text.startswith(tuple(names)) else sentence_case(text)


def _events(view: EstimateView, events: pd.DataFrame) -> str:
    """Each strategy with its reasons; or else what becomes of those who lack the outcome."""
    context = view.context
    if len(events):
        return " ".join(
            f"{_words(strategy)} strategy: {', '.join(rows.reason.unique())}."
            for strategy, rows in events[events.people > 0].groupby("strategy", sort=False)
        )
    lacking = int(context.trial.missing[:, context.outcomes].any(axis=1).sum())
    text = "None is stated."
    if lacking or context.endpoint.kind != "time_to_event":
        people = counted(lacking, "person", "people") if lacking else "nobody"
        text += f" The outcome is missing for {people}."
    if set(view.results.by_method) & set(IMPUTATIONS) and lacking:
        text += " Dropout is taken as the event, and each analysis has its own assumption about it."
    unobserved = wording.unobserved(context, view.results.by_method)
    if lacking or unobserved != wording.ALL_OBSERVED:
        text += f" The target is the effect {unobserved}."
    return text


def _summary(view: EstimateView, names: list[str]) -> str:
    order = "each arm over control" if view.measure.ratio else "each arm minus control"
    adjustment = wording.adjustment(view.context, lambda j: names[j], most=30)
    estimator = choose_estimator(view.context)[1].label
    if view.by_ancova(view.results.methods[0]):
        estimator = "Analysis of covariance (ANCOVA) after imputation"
    return f"{sentence_case(view.measure.label)}, {order}. {estimator}, {adjustment}."


def _strategy_table(view: EstimateView, events: pd.DataFrame) -> TableBlock:
    shown = pd.DataFrame(
        {
            "Intercurrent event": once(events.reason),
            "Arm": events.arm.map(view.arm),
            "Strategy": events.strategy.map(_words),
            "Values observed after it": events.strategy.map(_OBSERVED),
            "Missing values": [_missing(view, row) for _, row in events.iterrows()],
            "People": events.people,
        }
    )
    caption = (
        "The strategy for each intercurrent event. Somebody with two events counts under both."
    )
    if view.context.trial.schema.estimand.departs_from_mar:
        caption += ' Missing values are imputed as stated here in the analysis "by reason".'
    return TableBlock(shown, caption, labels=5, name="strategies", data=events)


def _missing(view: EstimateView, row: pd.Series) -> str:
    if row.strategy == "composite":
        value = f"{row.value}".removesuffix(".0")
        return "Count as failure" + (f" ({value})" if pd.notna(row.value) else "")
    if row.strategy == "while_on_treatment":
        return "Not imputed"
    if not view.context.trial.schema.estimand.departs_from_mar:
        return "As each analysis assumes"
    text = sentence_case(IMPUTATIONS[row.impute].label)
    text += f" ({view.arm(row.reference)})" * (row.impute in REFERENCE_BASED)
    return text + (f", δ = {row.delta:g}" + " per visit" * row.accumulate if row.delta else "")


def _words(strategy: object) -> str:
    return str(strategy).replace("_", " ").capitalize()
