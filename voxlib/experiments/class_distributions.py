"""Check warping's assumption that all speakers have similar distributions of emotion classes."""

from dataclasses import dataclass

import pandas as pd

from voxlib.metrics.intervals import Interval

# Limits on a speaker's distance from the mean distribution. EmoDB's maxima are 0.13 and 0.23.
MAX_CLASS_DEVIATION = 0.2  # absolute difference in the proportion of any one class
MAX_TOTAL_VARIATION = 0.25
MAX_OUTLIER_PROPORTION = 0.1  # fewer outliers have little effect on a mean over speakers


class InapplicableInterval(Interval):
    """A measured interval that is not a valid test of its claim, for the given `reason`."""

    reason = ""

    def verdict(self, above: float = 0.0) -> str:
        """Return "does not apply", whatever the bounds."""
        return "does not apply"


@dataclass(frozen=True)
class ClassDistributions:
    """`proportions` has a row per speaker, which sums to 1, and a column per emotion."""

    proportions: pd.DataFrame

    @property
    def outliers(self) -> list[str]:
        """The speakers who exceed a distance limit, by decreasing total variation distance."""
        deviations = (self.proportions - self.proportions.mean()).abs()
        distances = deviations.sum(axis=1) / 2
        is_outlier = (deviations.max(axis=1) > MAX_CLASS_DEVIATION) | (
            distances > MAX_TOTAL_VARIATION
        )
        return distances[is_outlier].sort_values(ascending=False, kind="stable").index.tolist()

    @property
    def alike(self) -> bool:
        """Whether the classes are balanced across speakers, so that warping can be evaluated."""
        return len(self.outliers) / len(self.proportions) < MAX_OUTLIER_PROPORTION

    @property
    def summary(self) -> str:
        """The result of the check and its consequence for warping, as text."""
        *emotions, last = self.proportions.columns
        names = f"{', '.join(emotions)} and {last}" if emotions else last
        if self.alike:
            exceptions = f", except for {', '.join(self.outliers)}" if self.outliers else ""
            return (
                f"The speakers have similar proportions of {names}{exceptions}, as warping assumes."
            )
        speaker, mean = self.outliers[0], self.proportions.mean()
        emotion = (self.proportions.loc[speaker] - mean).idxmax()
        return (
            f"Warping does not apply to {names} here. It assumes that speakers have similar class "
            f"distributions, and {len(self.outliers)} of these {len(self.proportions)} do not: "
            f"{emotion} is {self.proportions.loc[speaker, emotion]:.0%} of speaker {speaker}'s "
            f"speech, against {mean[emotion]:.0%} on average. Warping would remove differences "
            "between emotions along with those between speakers. Give each speaker about the same "
            "proportion of each emotion."
        )

    def judged(self, gain: Interval) -> Interval:
        """Return a `gain` from warping, marked as inapplicable if the distributions differ."""
        if self.alike:
            return gain
        inapplicable = InapplicableInterval(*gain)
        inapplicable.reason = self.summary
        return inapplicable


def compute_class_distributions(rows: pd.DataFrame, *, by_clip: bool = False) -> ClassDistributions:
    """Compute each speaker's distribution over `rows`, by duration or, if `by_clip`, by count.

    >>> rows = pd.DataFrame({"speaker": list("aabb"), "emotion": ["sad", "calm"] * 2})
    >>> compute_class_distributions(rows.assign(duration=[6, 1, 6, 1])).alike
    True
    >>> compute_class_distributions(rows.assign(duration=[6, 1, 1, 6])).alike
    False
    """
    groups = rows.groupby(["speaker", "emotion"])
    totals = (groups.size() if by_clip else groups["duration"].sum()).unstack(fill_value=0)
    return ClassDistributions(totals.div(totals.sum(axis=1), axis=0))
