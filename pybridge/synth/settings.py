"""The options of a fit, with their defaults."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from pybridge.base.disclosure_policy import DEFAULT_POLICY, NO_CONTROL, DisclosurePolicy
from pybridge.base.documents import Document
from pybridge.synth.ode.options import NetworkOptions


class Settings(Document):
    """Options of `fit`, and of the generators in a study."""

    # "auto" is the method's own choice, and the chain wherever a vine would be slow.
    baseline: Literal["auto", "vine", "chain"] = "auto"
    vine: Literal["default", "all"] = "default"  # "all" searches every copula family
    # "raw" skips disclosure control, as Petrakos et al. do. Such a model cannot be saved.
    margins: Literal["smooth", "raw"] = "smooth"
    imputers: Any = None  # as `choose_imputers` takes and checks them; a saved model holds names
    m: Annotated[int, Meta(ge=1, le=1000)] | None = None
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 10
    network: NetworkOptions = NetworkOptions()  # of neural_ode

    @property
    def policy(self) -> DisclosurePolicy:
        """The disclosure policy that `margins` asks for."""
        return NO_CONTROL if self.margins == "raw" else DEFAULT_POLICY
