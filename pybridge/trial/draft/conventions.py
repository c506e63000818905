"""All that a column's name tells of its part. Each pattern matches a whole name, or one word.

The names are those of CDISC's ADaM, of REDCap's exports (label exports too), and of time.
"""

PARAMETER = "paramcd"
VALUE = "aval"
ANALYSIS_FLAG = "anl01fl"
REPEAT_INSTRUMENT = r"(redcap_)?repeat[_ ]instrument"
FLAG = r"\w+fl"  # most tell who completed, died or was analysed
# What a record is, not what was measured: never an outcome.
BOOKKEEPING = (
    rf"aw(tdiff|target|range|lo|hi|u)|[a-z]*seq|src(dom|var)|{FLAG}|\w+_complete|complete\?|"
    r"\w+___\w+|.* \(choice=.*\)"
)
DEMOGRAPHIC = r"(a?age|sex|race|ethnic|agegr\d)n?( \(.*\))?"  # as the whole name only
CHANGE = r"p?chg|change|r2base"
BASELINE = r"bl|base(line)?|basval|screening|(bmi|height|weight)bl"
SITE = (  # as the whole name only
    r"(study\W?_?)?(site|inv|country|region|cent(er|re)|clinic|hospital|practice)"
    r"[\W_]?(id|no|num(ber)?|code|name|gr\d*|\d)?"
)
ID = r"u?subj(ect)?(id|no)?|p(at)?(id|no)(num)?|ptid|(id|randno|mrn)(num|no)?"
PERSON = r"(patient|participant|subject|person|record|study|case|pt)[\W_]?(id|no|num|number|#)?"
EVENT = r"cnsr|cens(or|ored)?|event|status|dead|death|died"

TIME = r"\w*time|a?dy|\w*days?|weeks?|wk|months?|years?"
VISIT = rf"a?visit(n|no|num)?|timepoint|period|redcap_event_name|event name|{TIME}"
PHASES = {"pre": 0, "post": 1, "fu": 2, "followup": 2}
