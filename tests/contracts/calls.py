"""What any fit must be able to do, whatever its parts."""

import pickle

import matplotlib.pyplot as plt
import numpy as np

from ssanova.results import SSANOVAResults


def assert_answers_every_call(fit, data):
    assert fit.converged
    assert "nan" not in fit.summary().as_text()
    assert np.isfinite([fit.llf, fit.aic, fit.deviance]).all()
    table = fit.predict(data, interval=True)
    assert ((table["mean_ci_lower"] < table["mean"]) & (table["mean"] < table["mean_ci_upper"])).all()
    np.testing.assert_allclose(fit.components().sum(axis=1), fit.predict(which="linear"), atol=1e-8)
    assert fit.project(fit.terms).ratio < 0.01
    assert fit.project([]).ratio > 0.99
    low, high = ({"x": value} for value in data["x"].quantile([0.2, 0.8]))
    means = [fit.predict(data.assign(**side)).mean() for side in (high, low)]
    np.testing.assert_allclose(fit.contrast(high, low, which="mean")["mean"], means[0] - means[1], rtol=0.2)
    assert np.isfinite(fit.derivative("x", simultaneous=False).table).all(axis=None)
    assert (np.diff(fit.predict_quantiles(data[:5], [0.01, 0.99])) > 0).all()
    for figure in (fit.plot(), fit.plot_diagnostics(), fit.plot_prediction("x")):
        assert figure.axes
        plt.close(figure)
    # A fit is a value: it predicts the same after a round trip, and without the rows that it was fitted to.
    bare = SSANOVAResults(pickle.loads(pickle.dumps(fit._fitted)))
    vars(bare._fitted).update(dataset=None, task=None)
    np.testing.assert_allclose(bare.get_prediction(data).summary_frame(), table, atol=1e-9)
