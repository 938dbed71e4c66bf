from types import SimpleNamespace

from matplotlib.image import imread

from tuner.report.thesis import plot_lambda, trials_of
from tuner.results.columns import cells
from tuner.results.goal import Goal
from tuner.results.point import Point, Trial
from tuner.results.result import Result


def trial(number, model, graph, lam, *epochs):
    facts = {"lam": lam, "edges": 40, "fit_cost": 2.0, "train_rmse": 0.9} if graph else {}
    points = [
        Point(epoch, {"rmse": rmse, "seconds": seconds}, {"rmse": 1 - rmse / 10}, facts)
        for epoch, rmse, seconds in epochs
    ]
    return Trial(number, model, {"graph": graph}, "complete", 0.0, 1.0, tuple(points))


TRIALS = (
    trial(0, "biases", None, None, (0, 0.94, 0.1)),
    trial(1, "vnn", "precision", 0.01, (1, 0.92, 5.0), (5, 0.91, 7.0)),
    trial(2, "vnn", "covariance", 0.1, (4, 0.93, 1.0)),
    trial(3, "vnn", "covariance", 0.0, (4, 0.93, 1.0)),
)


def run(folder, trials):
    return SimpleNamespace(path=folder, result=Result(Goal(("rmse",)), trials))


def test_each_trial_is_drawn_at_its_best_validation_epoch(tmp_path):
    rows = map(cells, run(tmp_path, TRIALS[1:]).result.rows())
    assert [(row["epoch"], row["epoch_seconds"]) for row in trials_of(rows)] == [
        (5, 0.5),
        (4, 0.25),
    ]
    (path,) = plot_lambda(run(tmp_path, TRIALS))
    assert imread(path).std() > 0


def test_nothing_is_drawn_without_a_vnn(tmp_path):
    assert plot_lambda(run(tmp_path, TRIALS[:1])) == []
