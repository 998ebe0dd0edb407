description: >-
  Over-smoothing on Cora, from 2 to 32 layers. Over-squashing on generated trees, whose root has to
  fetch one leaf's value: the trees with 16 leaves and those with a stem are equally deep.
seeds: 3
datasets:
  trees-4-leaves: {from: generated-trees, options: {levels: 2}}
  trees-4-leaves-and-stem: {from: generated-trees, options: {levels: 2, stem: 2}}
  trees-16-leaves: {from: generated-trees, options: {levels: 4}}
experiments:
  - datasets: [cora]
    models:
      - mlp
      - {name: gcn, depth: 2}
      - {name: gcn, depth: 4}
      - {name: gcn, depth: 8}
      - {name: gcn, depth: 16}
      - {name: gcn, depth: 32}
      - {name: gcn, depth: 2, residual: true}
      - {name: gcn, depth: 4, residual: true}
      - {name: gcn, depth: 8, residual: true}
      - {name: gcn, depth: 16, residual: true}
      - {name: gcn, depth: 32, residual: true}
      - {name: gcn, depth: 2, normalisation: pair}
      - {name: gcn, depth: 4, normalisation: pair}
      - {name: gcn, depth: 8, normalisation: pair}
      - {name: gcn, depth: 16, normalisation: pair}
      - {name: gcn, depth: 16, normalisation: pair, dropout: 0}
      - {name: gcn, depth: 32, normalisation: pair}
      - {name: gcn, depth: 2, normalisation: pair, residual: true}
      - {name: gcn, depth: 4, normalisation: pair, residual: true}
      - {name: gcn, depth: 8, normalisation: pair, residual: true}
      - {name: gcn, depth: 16, normalisation: pair, residual: true}
      - {name: gcn, depth: 32, normalisation: pair, residual: true}
  - datasets: [cora]
    models:
      - {name: gcn, depth: 2, residual: true}
      - {name: gcn, depth: 4, residual: true}
      - {name: gcn, depth: 8, residual: true}
      - {name: gcn, depth: 16, residual: true}
      - {name: gcn, depth: 32, residual: true}
    samplers: [shadow]
  - datasets: [trees-4-leaves, trees-4-leaves-and-stem, trees-16-leaves]
    models:
      - mlp
      - {name: gat, depth: 5, width: 32, dropout: 0, residual: true, normalisation: layer}
    samplers: [{name: minibatch, batch_size: 256}]
    training: {epochs: 40, patience: null, learning_rate: 0.003, weight_decay: 0}
