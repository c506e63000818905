"""Writing the rules that a table obeys into its draft."""

from collections.abc import Sequence

from pybridge.base.words import counted
from pybridge.table.expressions import parse
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.rules import SpecRule


def state_rules(plan: DraftSpec, rules: Sequence[SpecRule], later: dict[str, float]) -> None:
    """State each rule that has no slips. Commands find the others again, and do not warn of them.

    `later` has the columns' probabilities of following randomization.
    """
    for rule in (rule for rule in rules if rule.form == "derived"):
        _place(plan, rule.column, parse(rule.text).names, later)
    baseline = plan.keys["baseline"]
    while ahead := [x for x in rules if x.column in later and _looks_ahead(plan, x)]:
        baseline.remove(ahead[0].column)
        plan.keys["secondary"].append(ahead[0].column)
    for form, column, text, slips in (rule for rule in rules if not _looks_ahead(plan, rule)):
        if form == "derived":
            plan.derived.add(column)
        if slips:
            texts = {"derived": f"{column} = {text}", "when": f"{column} exists only when {text}"}
            broken = f"{counted(slips, 'real row')} {'breaks' if slips == 1 else 'break'} it"
            plan.slipping[texts.get(form, text)] = broken
        elif form == "derived":
            plan.guess(f"derived.{column}", text, "found in the data")
        elif form == "when":
            plan.state(column, "its condition was found in the data", when=text)
        else:
            plan.guess("rules", [*plan.keys.get("rules", ()), text], "found in the data")


def _looks_ahead(plan: DraftSpec, rule: SpecRule) -> bool:
    """Whether it makes a baseline column depend on one that follows randomization."""
    known = (*plan.keys["baseline"], plan.arm, plan.keys.get("cluster"))
    names = [n if n in plan.clean else n.rpartition("@")[0] for n in parse(rule.text).names]
    return rule.column in plan.keys["baseline"] and not set(names) <= set(known)


def _place(plan: DraftSpec, name: str, parents: Sequence[str], later: dict[str, float]) -> None:
    """A formula of baseline columns is baseline. If it surely is not, nor is one of them."""
    baseline, secondary = plan.keys["baseline"], plan.keys["secondary"]
    if name not in later or name in baseline or not set(parents) <= set(baseline) & set(later):
        return
    doubtful = max(parents, key=later.__getitem__)
    if later[name] > 0.99 and later[doubtful] > 0.01:
        baseline.remove(doubtful)
        secondary.insert(0, doubtful)
    elif name in secondary:
        secondary.remove(name)
        baseline.append(name)
