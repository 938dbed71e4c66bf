from matplotlib.image import imread

from tuner.report.thesis import plot_lambda, trials_of

POINTS = """\
trial,model,epoch,val_rmse,test_rmse,val_seconds,graph,lam,edges,fit_cost,train_rmse
0,biases,0,0.94,0.95,0.1,,,,,
1,vnn,1,0.92,0.90,5.0,precision,0.01,40,2.0,0.9
1,vnn,5,0.91,0.93,7.0,precision,0.01,40,2.0,0.8
2,vnn,4,0.93,0.94,1.0,covariance,0.1,0,3.0,0.9
3,vnn,4,0.93,0.94,1.0,covariance,0.0,900,0.0,0.9
"""


def test_each_trial_is_drawn_at_its_best_validation_epoch(tmp_path):
    (tmp_path / "points.csv").write_text(POINTS)
    chosen = [(row["epoch"], row["epoch_seconds"]) for row in trials_of(tmp_path / "points.csv")]
    assert chosen == [("5", "0.5"), ("4", "0.25")]
    (path,) = plot_lambda(tmp_path)
    assert imread(path).std() > 0


def test_nothing_is_drawn_without_a_vnn(tmp_path):
    (tmp_path / "points.csv").write_text("".join(POINTS.splitlines(keepends=True)[:2]))
    assert plot_lambda(tmp_path) == []
