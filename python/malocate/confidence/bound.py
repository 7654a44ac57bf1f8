"""What is known of a completion's error."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ErrorBound:
    """The mean squared error per entry of one completion, against the noise-free matrix.

    Attributes
    ----------
    estimate
        Point estimate. Infinite if no held-out cell was answered.
    upper
        Upper confidence bound, calibrated by simulation. Like `estimate`, it takes unanswered
        cells to resemble the answered ones.
    guaranteed
        Upper bound that is proved for finite samples, whichever cells go unanswered. Infinite
        without a value range.
    includes_noise
        True where error and noise could not be separated, so that the figures hold both.
    scope
        "matrix" if the held-out cells were uniform draws; "observed" if the figures speak only of
        cells like those seen.
    standard_error
        Of `estimate`.
    confidence
        The level of `upper`, `guaranteed` and `tolerance`.
    tolerance
        Proved, with no value range: 90% of new measurements lie within ± this of the completion.
        It is in the unit of the values, and infinite if too few cells were held out.
    missed_share
        A set of cells up to this share of all may have had no held-out draw. `estimate` and
        `upper` know of its errors only what the other cells suggest.
    unlinked_share
        The share of cells that the figures leave out, as they lie between blocks of rows and
        columns that no observation links. Their error may be far larger.
    """

    estimate: float = math.inf
    upper: float = math.inf
    guaranteed: float = math.inf
    includes_noise: bool = True
    scope: Literal["matrix", "observed"] = "observed"
    standard_error: float = math.inf
    confidence: float = 0.95
    tolerance: float = math.inf
    missed_share: float = 1.0
    unlinked_share: float = 0.0

    @property
    def shown_estimate(self) -> float | str:
        """The estimate, or words where subtracting the noise has left nothing."""
        is_clipped = self.estimate == 0 < self.upper and not self.includes_noise
        return "below the noise" if is_clipped else self.estimate

    def __str__(self) -> str:
        where = "over the matrix" if self.scope == "matrix" else "on cells like those observed"
        noise = ", noise included" if self.includes_noise else ""
        proved = f", guaranteed {self.guaranteed:.3g}" if math.isfinite(self.guaranteed) else ""
        size = f"{self.estimate:.3g}" if self.estimate else self.shown_estimate or 0
        unlinked = f"; unknown on the {100 * self.unlinked_share:.2g}% of cells that nothing links"
        return (
            f"mean squared error {size} {where}{noise} "
            f"({100 * self.confidence:g}% upper bound {self.upper:.3g}{proved})"
            f"{unlinked if self.unlinked_share else ''}"
        )
