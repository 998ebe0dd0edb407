description: >-
  Training with and without a HAG. First comes the setting of Jia et al. 2020, a GCN of two layers at a
  capacity of a quarter of the nodes. Then come models whose time goes into aggregation, at the capacity that pays.
seeds: 3
experiments:
  - datasets: [squirrel-filtered, amazon-computers, imdb-binary]
    models: [mlp]
  - datasets: [squirrel-filtered, amazon-computers]
    models: [gcn]
    samplers: [full, hag]
  - datasets: [imdb-binary]
    models: [gin]
    samplers: [full, hag]
  - datasets: [squirrel-filtered]
    models: [{name: sage, aggregator: pool}, gprgnn]
    samplers: &paying [full, {name: hag, capacity: auto}]
  - datasets: [ogbl-ddi]
    models: [{name: gcn, learn_ids: true}]
    samplers: *paying
    training: &few {batch_links: 16384, steps: 8, epochs: 20}
  - datasets: [ogbl-ddi]
    models: [mlp]
    training: *few
