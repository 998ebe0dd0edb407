description: >-
  Link prediction with 85 % of the edges, and the prediction of ratings. On Cora, GAE's and VGAE's
  authors report an AUC of 91.0 and 91.4; on CiteSeer, 89.5 and 90.8.
seeds: 10
datasets:
  cora: {from: cora, task: link, split: {count: 10}}
  citeseer: {from: citeseer, task: link, split: {count: 10}}
  movielens-ratings: {from: movielens-small, task: edge, split: random}
experiments:
  - datasets: [cora, citeseer]
    models:
      - mlp
      - common_neighbours
      - {name: gae, recipe: paper}
      - {name: vgae, recipe: paper}
  - datasets: [cora]
    models: [gcn, {name: gcn, decoder: mlp}, sage, deepwalk]
  - datasets: [movielens-ratings]
    models: [{name: mlp, embedding: 16}, {name: sage, embedding: 16}, {name: sage, embedding: 16, decoder: mlp}]
    training: {epochs: 100}
