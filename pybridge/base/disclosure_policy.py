"""The policy of statistical disclosure control: every minimum count that protects a person.

It is a threshold rule: nothing that is released rests on fewer people than the minimum cell size.
The operations that enforce it, such as winsorizing and cell suppression, are in `pybridge.privacy`.
The policy is kept here because regression and imputation, which lie below that package, obey it.
"""

from dataclasses import dataclass

MIN_CELL_SIZE = 3  # people behind any released label, count, bin, quantile or model term
MIN_SUMMARY_SIZE = 5  # people behind a mean and SD, a test or a density; fewer disclose values
MIN_TRIAL_SIZE = 12  # people in a trial that a generator is fitted to


@dataclass(frozen=True)
class DisclosurePolicy:
    """What a fit may reveal of the people in it. Use `DEFAULT_POLICY` or `NO_CONTROL`.

    Only fits take a policy. Pages, scores and drafted specs always keep to the thresholds above.
    """

    min_cell_size: int

    @property
    def enabled(self) -> bool:
        """Whether extremes are winsorized, rare labels suppressed and margins microaggregated."""
        return self.min_cell_size > 1


DEFAULT_POLICY = DisclosurePolicy(MIN_CELL_SIZE)
NO_CONTROL = DisclosurePolicy(1)  # for `margins="raw"`, and for fits that are never released
