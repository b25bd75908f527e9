import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def table():
    """Sorted by `x`, so that no partition is like another. Level "a" comes last, and "rare" has five rows."""
    rng, n = np.random.default_rng(0), 32_000
    x, z, subject = np.sort(rng.uniform(size=n)), rng.lognormal(0, 0.6, n), rng.integers(200, size=n)
    g = np.where(x > 0.3, rng.choice(list("abc"), n), rng.choice(list("bc"), n))
    signal = (
        np.sin(6 * x) * (1 + 0.5 * (g == "b")) + np.log(z) * np.cos(3 * x) + rng.normal(0, 0.3, 200)[subject]
    )
    frame = pd.DataFrame(
        {
            "x": x,
            "z": np.where(rng.random(n) < 0.01, np.nan, z),
            "g": g,
            "h": np.where(np.arange(n) % 7_000 == 11, "rare", "usual"),
            "subject": subject,
            "w": rng.choice([0, 0.5, 1, 3], n, p=[0.01, 0.33, 0.33, 0.33]),
            "y": signal + rng.normal(size=n),
            "event": np.where(rng.random(n) < expit(signal), "yes", "no"),
        }
    )
    return frame.rename_axis("row")
