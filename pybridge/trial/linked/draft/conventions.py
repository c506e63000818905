"""What the names of ADaM and SDTM, and some plain ones, suggest. Earlier patterns are preferred."""

from collections.abc import Iterable

from pybridge.trial.draft.draft_spec import is_called

PEOPLE_TABLE = ("adsl", "dm")
ID = ("usubjid",)
ARM = ("trt01p", "trtp", "arm", "trt01a", r"treat(ment)?|trt|rx|alloc\w*", r"group|randomi[sz]\w*")
START = ("trtsdt", "randdt", "rfstdtc", r"rand\w*|start\w*|enrol\w*|entry|inclusion|baseline")
END = ("eosdt", "rfendt", "lstalvdt")

PARAMETER = ("paramcd", r"\w\wtestcd", "param")
VALUE = ("aval", r"\w\wstresn")
TEXT_VALUE = ("avalc", r"\w\wstresc")
VISIT = ("visitnum", "avisitn", "visit", "avisit")
TIMEPOINT = ("atptn", "atpt", r"\w\wtptnum", r"\w\wtpt")
TIME = ("adt", "adtm", "ady", r"\w\wdtc", r"\w\wdy")
CENSORED = ("cnsr",)

CLASS = (r"\w\wbodsys", r"\w\wsoc", r"\w\wclas")
TERM = (r"\w\wdecod", r"\w\wterm", r"\w\wtrt")
EVENT_START = ("astdt", "astdtm", "astdy", r"\w\wstdtc", r"\w\wstdy")
EVENT_END = ("aendt", "aendtm", "aendy", r"\w\wendtc", r"\w\wendy")
FIRST_OCCURRENCE = (r"aocc\w*fl",)
STUDY_DAY = (r"\w*dy",)
SEQUENCE = (r"[a-z]*seq",)

PLAIN_TIME = (r"time|a?dy|\w*days?|weeks?|wk|months?|years?|\w*start|\w*stop|onset|end",)
ANY_TIME = (*PLAIN_TIME, r"\w+time")
PLAIN_VISIT = (
    r"a?visit(n|no|num)?|timepoint|period|wave|occasion|cycle|session|redcap_event_name",
)
PLAIN_TERM = (r"term|pt|event|type|drug|medication|diagnosis|condition|reaction|symptom",)
PLAIN_VALUE = (r"value|result|score|val",)
PLAIN_EVENT = (r"event|status|cens(or|ored)?|cnsr",)


def first(names: Iterable[str], patterns: tuple[str, ...], whole: bool = True) -> str | None:
    """The name that matches the earliest pattern: as a `whole`, or else in one of its words."""
    names = list(names)
    matches = (name for pattern in patterns for name in names if is_called(name, pattern, whole))
    return next(matches, None)
