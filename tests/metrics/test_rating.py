import pytest
import torch
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from tuner_metrics import rating


def test_errors_match_scikit_learn():
    predicted, actual = 5 * torch.rand(2, 100, generator=torch.Generator().manual_seed(0))
    measured = rating.measure(predicted, actual, ["rmse", "mae"])
    assert measured["rmse"].item() == pytest.approx(root_mean_squared_error(actual, predicted))
    assert measured["mae"].item() == pytest.approx(mean_absolute_error(actual, predicted))
