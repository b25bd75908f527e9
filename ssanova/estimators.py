"""scikit-learn estimators. They need the extra `ssanova[sklearn]`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ssanova.formula.algebra import operator_positions
from ssanova.formula.weights import Weights
from ssanova.model import fit, split_options
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, collected_warnings
from ssanova.support.frames import as_pandas

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    """Each option of `ssanova.fit` that is given, or later set, is a parameter."""

    def __init__(self, formula: str | None = None, **options: Any) -> None:
        self.formula = formula
        self.__dict__.update(options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The formula, and the options that were given."""
        return {name: value for name, value in vars(self).items() if name == name.strip("_")}

    def set_params(self, **params: Any) -> Self:
        """Change the formula, or any option of `ssanova.fit`."""
        split_options({name: None for name in params if name not in self.get_params()})
        self.__dict__.update(params)
        return self

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """A table keeps its columns' names and kinds. An array's columns are x0, x1 and so on."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            table = as_pandas(X, "X")
        else:
            finite = "allow-nan" if self.get_params().get("missing") in ("drop", "qple") else True
            table = pd.DataFrame(
                validate_data(self, X, reset=reset, ensure_min_samples=1 + reset, ensure_all_finite=finite)
            )
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        return table.set_axis(list(names), axis=1)

    def _response(self, y: Any) -> Array:
        return column_or_1d(validate_data(self, y=y, reset=True, skip_check_array=False), warn=True)

    def _fit(self, X: Any, y: Array, weights: Array | None, **defaults: Any) -> Self:
        table = self._table(X, reset=True)
        # With as many columns as rows, the lines need a penalty too.
        count = len(table) if weights is None or (weights % 1).any() else weights.sum()
        is_wide = self.formula is None and table.shape[1] + 2 > count
        options = {"context": {}, "select": bool(is_wide), **defaults, **self.get_params()}
        check_consistent_length(table, y)
        if not isinstance(X, pd.DataFrame):
            _refuse_labelled_weights(options, table.index)
        formula, name = options.pop("formula"), "y"
        if not isinstance(formula, str | None):
            raise SSANOVAError(f'Expected a formula such as "s(x) + g", or None, but got {formula!r:.60}.')
        formula = formula or "s(.)"
        tildes = operator_positions(formula, "~")
        left, right = (formula[: tildes[0]], formula[tildes[0] + 1 :]) if tildes else ("", formula)
        if left.strip() and not (name := left.strip()).isidentifier():
            raise SSANOVAError(
                f"The response is the y given to fit(), so the left side is only its name, not {name}. To "
                "transform it, use TransformedTargetRegressor."
            )
        while name in table:
            name += "_"
        if weights is not None:
            options["freq_weights" if (weights % 1 == 0).all() else "sampling_weights"] = weights
        self.results_ = fit(f"{name} ~ {right.strip()}", table.assign(**{name: y}), **options)
        return self

    def _predicted(self, X: Any) -> Array:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        with collected_warnings():  # Held-out rows pass the fitted range in nearly every search.
            means = self.results_.predict(table).to_numpy(copy=True)
        if gaps := np.isnan(means).sum():
            raise SSANOVAError(f'{gaps:,} rows of X lack a value (NaN). Impute them, or pass missing="qple".')
        return means


def _refuse_labelled_weights(options: dict[str, Any], positions: pd.Index) -> None:
    """Rows without labels may have been shuffled or split, so labels cannot stand for their positions."""
    for name in Weights._fields:
        if isinstance(given := options.get(name), pd.Series) and not given.index.equals(positions):
            raise SSANOVAError(
                f"{name}= is matched to the rows by its index, but X has none. Pass X as a pandas DataFrame, "
                "or pass sample_weight to fit()."
            )


def _weights(y: Array, sample_weight: Any) -> Array | None:
    if sample_weight is None:
        return None
    check_consistent_length(y, weights := column_or_1d(sample_weight, dtype=float))
    if not weights.any():
        raise SSANOVAError("Every sample_weight is zero, so there is nothing to fit.")
    return weights


class Regressor(RegressorMixin, _Estimator):
    """A Smoothing Spline ANOVA model for a numeric response.

    Parameters
    ----------
    formula : str, optional
        Such as ``"s(age)*sex + s(bmi)"``, with or without a left side. The columns of an array are x0, x1
        and so on. By default ``"s(.)"``, with ``select=True`` if there are too few rows for the lines.
    **options
        Those of `ssanova.fit`. The formula sees only the variables in `context`.

    Attributes
    ----------
    results_ : SSANOVAResults
        The fit, with its summary, intervals and plots.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Whole weights count repeated rows, and any others are sampling weights."""
        y = self._response(y).astype(float)
        return self._fit(X, y, _weights(y, sample_weight))

    def predict(self, X: Any) -> Array:
        """The mean response."""
        return self._predicted(X)


class Classifier(ClassifierMixin, _Estimator):
    """A Smoothing Spline ANOVA model for two classes.

    Parameters
    ----------
    formula, **options
        As for `Regressor`. The family is "bernoulli".

    Attributes
    ----------
    classes_ : ndarray
        The two labels.
    results_ : SSANOVAResults
        The fit of the chance of the second.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Whole weights count repeated rows, and any others are sampling weights."""
        check_classification_targets(y := self._response(y))
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise SSANOVAError(
                f"Only binary classification is supported. The target is {kind}: use OneVsRestClassifier."
            )
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = _weights(y, sample_weight)
        if not np.ptp(codes if weights is None else codes[weights != 0]):
            raise SSANOVAError("y holds only one class, so there is nothing to fit.")
        return self._fit(X, codes, weights, family="bernoulli")

    def predict_proba(self, X: Any) -> Array:
        """The chance of each class."""
        second = self._predicted(X)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> Array:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
