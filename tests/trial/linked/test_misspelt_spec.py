"""A slip in a spec is refused with its table, its key and the likely word."""

import tomllib

import pytest

import pybridge
from pybridge.trial.linked.simulated import simulated_trial

ADAM = simulated_trial(120)


@pytest.fixture(scope="module")
def draft():
    return pybridge.init(ADAM).text


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"events"', '"evnts"', r"adae\]: There is no kind 'evnts'. Did you mean 'events'"),
        ('kind = "events"', "", r"adae\]: It needs a `kind`"),
        ("terms =", "term =", r"adae\]: unknown key `term`. Did you mean 'terms'"),
        ('start = "ASTDT"', "start = 1", r"adae\]: Expected `str.* in `start`"),
        ("'SKIN'", "'SKN'", r"adtte\] TTSKIN: .*no label 'SKN'. Did you mean 'SKIN'"),
        ("'ADVERSE EVENT'", "'ADVERSE EVNT'", r"adae\] links: .*Did you mean 'ADVERSE EVENT'"),
        (
            "where = \"PARAMCD == 'TOTAL'\"",
            "where = \"PARAMCD == 'TOTL'\"",
            r"adqs\] added: .*Did you mean 'TOTAL'",
        ),
        (
            "is_first(by",
            "is_first(where = AESEV == 'MLD', by",
            r"adae\] AOCCPFL: .*Did you mean 'MILD'",
        ),
    ],
)
def test_a_slip_is_refused(draft, right, wrong, message):
    assert right in draft
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.fit(pybridge.LinkedTrial(ADAM, tomllib.loads(draft.replace(right, wrong))))
