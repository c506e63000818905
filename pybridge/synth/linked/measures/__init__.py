"""Repeated measures in linked tables: a latent Gaussian model on one calendar per person.

occasions   real tables' visits, matched across tables
calendar    which visits are attended, and when
schedule    all calendars together
presence    which tables, parameters and values an occasion has
codings     a column's cells as numbers, and back
scales      margins under disclosure control
series      one measure over time; `ancova` fits it, with `ranks`, `selection` and `calibration`
covariance  how the series' residuals go together
relations   copies, recodings, formulas and anchors
model       the whole, and how it draws; `fitting` fits it
"""

from pybridge.synth.linked.measures.fitting import fit_measures
from pybridge.synth.linked.measures.model import Courses, MeasuresModel

__all__ = ["Courses", "MeasuresModel", "fit_measures"]
