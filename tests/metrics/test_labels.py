"""Variables as a reader knows them."""

import pandas as pd

from pybridge import Trial
from pybridge.metrics.labels import variable_labels


def test_a_numbered_visit_is_read_from_the_column_that_spells_it_out():
    frame = pd.DataFrame(
        {"id": k, "arm": k % 2, "AVISITN": n, "VISIT": f"V{n}", "AVISIT": f"Week {n}", "y": k + n}
        for k in range(12)
        for n in (8, 24)
    )
    keys = {"id": "id", "arm": "arm", "visits": ["y"], "long": {"visit": "AVISITN"}}
    assert variable_labels(Trial(frame, **keys).schema)[-1] == "y at visit 24"
    spelled = Trial(frame, **keys, constants=["VISIT", "AVISIT"])
    assert variable_labels(spelled.schema)[-1] == "y at Week 24"
