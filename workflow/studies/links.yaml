description: >-
  Link prediction with 85 % of the edges, and the prediction of ratings. On Cora, GAE's and VGAE's
  authors report an AUC of 91.0 and 91.4; on CiteSeer, 89.5 and 90.8. NCN runs under its own
  paper's protocol, and some methods list the ten likeliest links of each node.
seeds: 10
datasets:
  cora: {from: cora, task: link, split: {count: 10}}
  citeseer: {from: citeseer, task: link, split: {count: 10}}
  cora-hits: &hits
    from: cora
    task: {name: link, k: 100}
    metric: hits
    split: {train: 0.7, validation: 0.1, count: 10}
  citeseer-hits: {<<: *hits, from: citeseer}
  cora-lists: {from: cora, task: {name: link, k: 10}, metric: recall, split: {count: 10}}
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
  - datasets: [cora-hits, citeseer-hits]
    models: [{name: ncn, recipe: paper}, resource_allocation, mlp]
  - datasets: [cora-lists]
    models: [trees, resource_allocation, adamic_adar, common_neighbours, mlp]
  - datasets: [movielens-ratings]
    models: [{name: mlp, embedding: 16}, {name: sage, embedding: 16}, {name: sage, embedding: 16, decoder: mlp}]
    training: {epochs: 100}
