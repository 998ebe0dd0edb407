description: >-
  Embeddings learned without labels, scored by a linear probe on the public splits. On Cora, DGI's
  authors report 82.3, and DeepWalk is quoted at 67.2.
seeds: 10
datasets:
  cora: {from: cora, task: embed}
  citeseer: {from: citeseer, task: embed}
experiments:
  - datasets: [cora, citeseer]
    models: [mlp, label_propagation, deepwalk, sage, {name: dgi, recipe: paper}]
