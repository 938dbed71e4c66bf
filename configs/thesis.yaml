# The set-up of Boon (2025), with its grid of mask ratio by batch size on its densest graph.
#   tuner search --config configs/thesis.yaml
# docs/reference/vnn.md has the commands for its sweep over λ and for its covariance graph.
data: ml-100k
split: 80/10/10
models: [vnn]
objectives: [rmse, sparsity]
sampler: grid
trials: 20
evaluations: 3
set:
  vnn:
    mask: [0.1, 0.2, 0.3, 0.4, 0.5]
    batch: [5, 10, 20, 50]
    graph: precision
    lam: 0.0005
    taps: 2
    lr: 0.01

    # The thesis does not state these.
    side: user
    layers: 1
    width: 16
    shift: spectral
    epochs: 20

    # Everything that this project adds is off.
    debias: false
    extras: false
    holdout: 0
    presence: 0
    power: 0
    damping: 0
    ridge: 0
    neighbours: 1  # unused once lam is set, and fixed to keep it out of the grid
