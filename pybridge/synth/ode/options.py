"""The choices that the method `neural_ode` takes."""

from typing import Annotated, Literal

from msgspec import Meta

from pybridge.base.documents import Document

# Of a network, as a model's file names them.
PARTS = ("static_encoders", "visit_encoders", "centres", "initial", "statics", "field", "visits")


class NetworkOptions(Document):
    """The network's size and its training. docs/reference/neural-ode.md gives the defaults."""

    epochs: Annotated[int, Meta(ge=1, le=100_000)] | None = None  # at most
    learning_rate: Annotated[float, Meta(gt=0)] = 0.012
    width: Annotated[int, Meta(ge=2, le=512)] | None = None  # of every hidden layer
    latent: Annotated[int, Meta(ge=1, le=128)] = 8  # per encoder of repeated columns
    # Groups of columns that get an encoder of their own. The other columns share one.
    encoders: tuple[tuple[str, ...], ...] = ()
    loss: Literal["likelihood", "published"] = "likelihood"
    static_loss: Literal["likelihood", "squared"] = "likelihood"  # for static numbers
