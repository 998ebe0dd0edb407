description: >-
  PinSage on MovieLens, split by time, beside popularity, item-kNN, walks alone and content alone
  (mlp). The ablations take away importance pooling, and add hard negatives with and without a
  curriculum.
seeds: 5
experiments:
  - datasets: [movielens-small]
    models: [pinsage, mlp, popularity, item_knn, walk_visits]
  - datasets: [movielens-small]
    models: [pinsage]
    samplers: [{name: importance, pooling: mean}]
  - datasets: [movielens-small]
    models: [pinsage]
    training: {hard_negatives: 6}
  - datasets: [movielens-small]
    models: [pinsage]
    training: {hard_negatives: 6, curriculum: false}
