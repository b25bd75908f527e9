"""`check()`: a verdict on each assumption, and what to do if it fails.

An assumption fails if the evidence is strong and the departure is also large enough to matter, since on many
rows every model is a little wrong.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr, ndtri, stdtr

from ssanova.families import LINK_SCALE
from ssanova.families.distribution import ScaleRule
from ssanova.families.links import POSITIVE
from ssanova.formula.columns import as_numbers, kind_of
from ssanova.formula.spelling import quoted
from ssanova.inference.concurvity import worst_concurvity
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import id_columns, is_continuous
from ssanova.inference.locations import Locations
from ssanova.inference.neighbours import Serial, strongest_serial
from ssanova.inference.prediction import Prediction
from ssanova.inference.residuals import Residuals
from ssanova.inference.standardised import LeftOut
from ssanova.support.arrays import Array
from ssanova.support.errors import listing

_LEVEL = 0.01  # Of each test. Seven of them then raise a false alarm on at most 7% of sound models.
_FEWEST_ROWS, _FEWEST_IN_A_GROUP = 20, 10
# The least departures that matter.
_BEND = 0.02
_DISPERSION, _ZEROS, _SPREAD, _KURTOSIS, _SKEWNESS, _CORRELATION, _CONCURVITY = (
    1.25,
    1.2,
    1.5,
    1,
    0.6,
    0.1,
    0.8,
)


class Verdict(NamedTuple):
    """The default is for an assumption that the model does not make."""

    value: float = np.nan
    advice: str = ""


def check_table(fitted: Fitted, seed: int) -> pd.DataFrame:
    noise = _Noise(Residuals(fitted), seed)
    tests = {
        "linearity": noise.linearity,
        "dispersion": noise.dispersion,
        "zeros": noise.zeros,
        "equal variance": noise.equal_variance,
        "tails": noise.tails,
        "outliers": noise.outliers,
        "serial correlation": noise.serial_correlation,
    }
    verdicts = {name: test() if noise.is_measurable else Verdict() for name, test in tests.items()}
    verdicts |= {"rank": _rank(fitted), "concurvity": _concurvity(fitted)}
    return pd.DataFrame(
        [(float(value), not advice, advice) for value, advice in verdicts.values()],
        pd.Index(list(verdicts), name="assumption"),
        ["value", "ok", "advice"],
    )


class _Noise:
    """The assumptions about the responses' scatter."""

    def __init__(self, residuals: Residuals, seed: int) -> None:
        self.residuals, self.fitted, self.left_out = residuals, residuals.fitted, LeftOut(residuals, seed)
        fitted, self.distribution = self.fitted, residuals.family.distribution
        self.name, self.count = fitted.reader.response.name, int(self.left_out.typical.sum())
        is_column = fitted.reader.expressions[fitted.formula.response][0].is_column
        self.code = quoted(self.name) if is_column else self.name
        is_noisy = np.abs(residuals.raw).max() > 1e-7 * np.ptp(residuals.response)
        self.is_measurable = self.count >= _FEWEST_ROWS and is_noisy
        self.is_binary = fitted.family.is_probability and np.isin(residuals.response, (0, 1)).all()
        self.is_binary &= residuals.weights.max() <= 1
        self.is_quasi = self.distribution.discrete and fitted.estimate.scale_rule is ScaleRule.ESTIMATED
        self.may_be_logged = residuals.response.min() > 0 and not fitted.response_is_logged
        # Counts whose variance follows from their mean, with no parameter to widen it.
        self.is_poisson = self.distribution.discrete and self.distribution.means == POSITIVE
        self.is_poisson &= not self.distribution.hyperparameters

    def linearity(self) -> Verdict:
        """The largest share of the residuals' variance that a straight term's variable explains."""
        fitted, scores, rows = self.fitted, self.left_out.scores, self.left_out.rows[self.left_out.typical]
        reader, found = fitted.reader, []
        curved = reader.columns(
            f for f in fitted.formula.factors if f.call or not reader.expressions[f][0].is_column
        )
        for name in reader.columns(fitted.formula.factors):
            if (
                name in curved
                or not is_continuous(fitted, name)
                or (fitted.sandwich and fitted.sandwich.clusters)
            ):
                continue
            parts = _equal_parts(
                as_numbers(fitted.dataset.frame[name].iloc[rows], name), int(np.clip(self.count // 15, 3, 8))
            )
            if own := _one_way(scores, parts):
                found.append((own.pvalue, own.share, name))
        if not found:
            return Verdict()
        pvalue, share, name = min(found)
        fails = pvalue * len(found) < _LEVEL and share > _BEND
        return Verdict(
            share, f"The effect of {name} is not a straight line. Write s({quoted(name)})." * int(fails)
        )

    def dispersion(self) -> Verdict:
        """The variance over that which the family, or `scale=`, states."""
        fitted, left_out = self.fitted, self.left_out
        if self.is_binary or fitted.estimate.scale_rule is ScaleRule.ESTIMATED:
            return Verdict()
        squares = left_out.standardised(fitted.options.scale or 1.0)[left_out.typical] ** 2
        weights = np.ones(self.count)
        if self.distribution.discrete:  # A row that expects few events says little.
            weights = np.minimum(left_out.information[left_out.rows[left_out.typical]] * fitted.scale, 1)
        ratio = np.average(squares, weights=weights)
        error = np.linalg.norm(weights * np.maximum(np.abs(squares / ratio - 1), 1)) / weights.sum()
        if abs(np.log(ratio)) < max(np.log(_DISPERSION), -ndtri(_LEVEL / 2) * error):
            return Verdict(ratio)
        found = f"{self.name} varies {ratio:.3g} times as much as the model states."
        return Verdict(ratio, f"{found} {self._dispersion_remedy(ratio)}")

    def _dispersion_remedy(self, ratio: float) -> str:
        fitted, negative = self.fitted, 'family="negative_binomial"'
        quasi = f'family="quasi{"binomial" if fitted.family.is_probability else "poisson"}"'
        if not self.distribution.discrete:
            return "Remove scale=, so that it is estimated."
        if fitted.estimate.scale_is_estimated:
            model = negative if self.is_poisson else "a re() term with a level for each row"
            return f"The estimated scale allows for that. Accept it with {quasi}, or model it with {model}."
        families = [quasi, negative] if self.is_poisson and ratio > 1 else [quasi]
        return f"Use {' or '.join(families)}" + (", without scale=." if fitted.options.scale else ".")

    def zeros(self) -> Verdict:
        """The number of zeros over that expected."""
        left_out, response, discrete = self.left_out, self.residuals.response, self.distribution.discrete
        if self.is_binary or response.min() < 0 or not left_out.has_distribution:
            return Verdict()
        is_count = discrete and not self.fitted.family.is_probability
        less_one = f"I({self.code} - 1)" if is_count and not self.fitted.weighting.has_precisions else None
        two_parts = f'fit I({self.code} > 0) with family="bernoulli", and '
        two_parts += f"{less_one or self.code} to the rows above 0."
        if not discrete:
            return self._heap_at_zero(f"Use two models: {two_parts}") if response.min() == 0 else Verdict()
        chances = left_out.predictive.at_most(np.zeros(len(left_out.rows)))[left_out.typical]
        seen, expected = np.count_nonzero(left_out.response[left_out.typical] == 0), max(chances.sum(), 1e-3)
        # The root steadies the variance of a small count.
        ratio, distance = seen / expected, 2 * (np.sqrt(seen + 0.375) - np.sqrt(expected + 0.375))
        is_clear = ndtr(-abs(distance) / np.sqrt(max(1 - chances @ chances / expected, 0.05))) < _LEVEL / 2
        shares = seen / self.count, expected / self.count
        found = f"{shares[0]:.1%} of {self.name} is zero, where the model expects {shares[1]:.1%}."
        if is_clear and ratio > _ZEROS:
            opening = 'Try family="negative_binomial", or use' if self.is_poisson else "Use"
            return Verdict(ratio, f"{found} {opening} two models: {two_parts}")
        if is_clear and less_one and response.min() >= 1:
            return Verdict(ratio, f"{found} If it cannot be zero, model {less_one}.")
        return Verdict(ratio)

    def _heap_at_zero(self, remedy: str) -> Verdict:
        """A continuous response has no more zeros than it has of any other value."""
        response = self.left_out.response[self.left_out.typical]
        zeros, others = (
            np.count_nonzero(response == 0),
            np.unique(response[response > 0], return_counts=True)[1],
        )
        ratio = zeros / others.max(initial=1)
        fails = ratio > 5 and zeros > 0.05 * self.count and len(others) > 1
        return Verdict(
            ratio, f"{zeros / self.count:.0%} of {self.name} is exactly zero. {remedy}" * int(fails)
        )

    def equal_variance(self) -> Verdict:
        """The residuals' largest spread over their smallest, where Levene's test finds most."""
        if self.is_binary:
            return Verdict()
        sizes = np.abs(self.left_out.scores - np.median(self.left_out.scores))
        found = [(*own[:2], name) for name, codes in self._groupings() if (own := _one_way(sizes, codes))]
        if not found:
            return Verdict()
        failing = [own for own in found if own[0] * len(found) < _LEVEL and own[1] > _SPREAD]
        _, ratio, name = min(failing or found, key=lambda own: own[0])
        if not failing or self.fitted.sandwich is not None:
            return Verdict(ratio)
        fitted, remedies = self.fitted, []
        if any(own[2] is None for own in failing) and self.residuals.response.min() >= 0:
            if self.is_poisson:
                remedies.append('family="negative_binomial"')
            elif self.distribution.quadratic and self.may_be_logged:
                remedies.append('family="gamma"')
        if not fitted.dataset.series and fitted.task.row_count == fitted.dataset.counts.used:
            remedies.append('cov_type="robust"')
        if not self.distribution.discrete:
            remedies.append("weights= in proportion to 1/variance")
        remedies = remedies or ["more terms, for whatever makes those rows differ"]
        along = "the fitted mean" if name is None else name
        return Verdict(
            ratio,
            f"The residuals' spread changes {ratio:.1f}-fold with {along}. Use {', or '.join(remedies)}.",
        )

    def _groupings(self) -> Iterator[tuple[str | None, Array]]:
        """The typical rows by quarters of the fit (None) and of each number, and by each factor's levels."""
        fitted, rows = self.fitted, self.left_out.rows[self.left_out.typical]
        factors, frame = fitted.formula.factors, fitted.dataset.frame
        linear = self.residuals.linear[rows]
        if fitted.variance_weights:  # These follow a row's own residual, which would make a pattern of it.
            population = [c for c in fitted.labels if c not in fitted.variance_weights]
            linear = Prediction(Locations.of(fitted, None, population), population, None, LINK_SCALE).linear[
                rows
            ]
        yield None, _equal_parts(linear.round(10))
        if fitted.weighting.has_precisions:
            yield "the weights", _equal_parts(self.residuals.weights[rows])
        for name in fitted.reader.columns(factors):
            column = frame[name].iloc[rows]
            if is_continuous(fitted, name) and kind_of(column) != "label":
                yield name, _equal_parts(as_numbers(column, name))
            elif name not in id_columns(fitted, factors):
                yield name, pd.factorize(column)[0]

    def tails(self) -> Verdict:
        """The excess kurtosis of the quantile residuals. Their skewness is tested too."""
        if self.is_binary or self.is_quasi or not self.left_out.has_distribution:
            return Verdict()
        scores = self.left_out.scores - self.left_out.scores.mean()
        squares = scores**2 / np.mean(scores**2)
        skewness, kurtosis = np.mean(np.sign(scores) * squares**1.5), np.mean(squares**2) - 3
        # A sample's kurtosis is itself skewed, so it needs more standard errors than a normal statistic.
        is_heavy = kurtosis > max(_KURTOSIS, 3.3 * np.sqrt(24 / self.count))
        is_skewed = abs(skewness) > max(_SKEWNESS, 3 * np.sqrt(6 / self.count))
        if not (is_heavy or is_skewed):
            return Verdict(kurtosis)
        found = (
            f"The residuals' skewness is {skewness:z.1f} and their excess kurtosis {kurtosis:z.1f}, not 0."
        )
        if self.is_poisson:
            remedy = 'Try family="negative_binomial".'
        elif is_skewed and skewness > 0 and self.may_be_logged and not self.distribution.discrete:
            remedy = 'Try family="gamma", or model' if self.distribution.quadratic else "Model"
            remedy += f" np.log({self.code})" + (
                "." if self.distribution.quadratic else ' with family="gaussian".'
            )
        else:
            remedy = (
                "Intervals for means still hold, but those for a new response do not. In place of "
                "predict_quantiles(), use the quantiles of resid_pearson."
            )
        return Verdict(kurtosis, f"{found} {remedy}")

    def outliers(self) -> Verdict:
        """The largest quantile residual, in units of the spread of the bulk."""
        left_out = self.left_out
        if not left_out.has_distribution:
            return Verdict()
        # Outliers inflate the scale that would judge them, but not this quantile.
        spread = np.quantile(np.abs(left_out.scores), 0.8) / ndtri(0.9)
        is_known = self.distribution.discrete and self.fitted.scale == 1
        sizes = np.abs(left_out.mildest_scores) / (max(spread, 1) if is_known else max(spread, 0.2))
        far = 2 * stdtr(0.6 * self.count, -sizes) * len(left_out.pearson) < _LEVEL
        if not far.any():
            return Verdict(sizes.max())
        labels = self.residuals.index[pd.unique(left_out.rows[far][np.argsort(-sizes[far])])]
        return Verdict(
            sizes.max(),
            f"The model cannot account for {self.name} at the index {listing(labels, 10)}. Look for errors "
            "there, and see whether the answers change when data.drop() leaves those rows out.",
        )

    def serial_correlation(self) -> Verdict:
        """That of neighbouring residuals, beyond what the model expects."""
        if (serial := strongest_serial(self.left_out)) is None:
            return Verdict()
        if serial.pvalue > _LEVEL or serial.correlation < _CORRELATION:
            return Verdict(serial.correlation)
        along = "in the rows' own order" if serial.time is None else f"along {serial.time}"
        within = f" within each {', '.join(serial.series)}" * bool(serial.series)
        found = f"Neighbouring residuals {along}{within} have correlation {serial.correlation:.2f}."
        return Verdict(serial.correlation, f"{found} {self._serial_remedy(serial)}")

    def _serial_remedy(self, serial: Serial) -> str:
        fitted, (series, time, *_) = self.fitted, serial
        if fitted.dataset.series:
            return "That is after ar1=, so add earlier values of the response as terms."
        takes_ar1 = fitted.family.quadratic and fitted.sandwich is None and fitted.covariates is None
        if time is None:
            timed = "ar1= with a column of their times" if takes_ar1 else "cluster= with long blocks of time"
            return f"If they share a subject, add re() for it. If they follow in time, pass {timed}."
        is_smoothed = any(f.smooth and time in fitted.reader.columns([f]) for f in fitted.formula.factors)
        curve = "" if is_smoothed else f"Write s({quoted(time)}), if its effect is curved. "
        if takes_ar1:
            option = time if not series else (series[0] if len(series) == 1 else list(series), time)
            return f"{curve}If {time} is time, pass ar1={option!r}."
        if any(term.random for term in fitted.formula.terms):
            subjects = ":".join(f"re({quoted(name)})" for name in series or ["subject"])
            return f"{curve}Give each subject its own curve, with s({quoted(time)})*{subjects}."
        return f"{curve}If {time} is time, pass cluster= with long blocks of it."


def _equal_parts(numbers: Array, count: int = 4) -> Array:
    edges = np.unique(np.quantile(numbers, np.arange(1, count) / count))
    return np.searchsorted(edges, numbers, "left" if edges[0] == numbers.min() else "right")


class _OneWay(NamedTuple):
    pvalue: float
    ratio: float  # Of the largest mean to the least.
    share: float  # Of the variance, between the groups.


def _one_way(values: Array, codes: Array) -> _OneWay | None:
    """The test of equal means, in the groups that are large enough."""
    kept = np.bincount(codes)[codes] >= _FEWEST_IN_A_GROUP
    values, codes = values[kept], np.unique(codes[kept], return_inverse=True)[1]
    if len(counts := np.bincount(codes)) < 2:
        return None
    means, freedoms = np.bincount(codes, values) / counts, (len(counts) - 1, len(values) - len(counts))
    between, within = counts @ (means - values.mean()) ** 2, np.sum((values - means[codes]) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalue = fdtrc(*freedoms, between / within * freedoms[1] / freedoms[0])
        return _OneWay(pvalue, means.max() / means.min(), between / (between + within))


def _rank(fitted: Fitted) -> Verdict:
    """The number of subspaces that wanted more columns than they may have."""
    if not (capped := fitted.estimate.capped):
        return Verdict(0)
    return Verdict(
        len(capped),
        f"The rank of {', '.join(capped)} ended at its cap. If the detail is noise that neighbouring rows "
        "share, pass ar1=. If it is a cycle, add a term with period=. Otherwise, bound it with max_df=.",
    )


def _concurvity(fitted: Fitted) -> Verdict:
    if (worst := worst_concurvity(fitted)) is None:
        return Verdict()
    advice = (
        f"Other terms, chiefly {worst.rival}, can reproduce {worst.share:.0%} of {worst.term}. Predictions "
        "hold, but neither effect can be read alone. Drop one of the two, or test them together with test()."
    )
    return Verdict(worst.share, advice * (worst.share > _CONCURVITY))
