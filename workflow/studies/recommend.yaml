description: >-
  PinSage on MovieLens, split by time, beside popularity, item-kNN, walks alone and content alone
  (mlp). The ablations take away importance pooling, and add hard negatives with and without a
  curriculum. They are repeated on generated boards, where the paper's conditions hold. Then come
  lists by a user's whole history.
seeds: 5
datasets:
  movielens-genres: {from: movielens-small, options: {titles: false}}
  # As on Pinterest, content tells only a broad topic, and a board keeps mostly to a narrow one.
  boards:
    from: generated-shop
    options: {customers: 6000, products: 3000, aisles: 150, departments: 15, purchases: 8, signal: 4, mixing: 0.4}
  movielens-histories: {from: movielens-small, task: {name: recommend, query: history}}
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
  - datasets: [movielens-genres]
    models: [&contents {name: pinsage, learn_ids: false}, mlp, {name: mlp, learn_ids: true}]
  - datasets: [boards]
    models: [*contents, mlp, item_knn]
  - datasets: [boards]
    models: [*contents]
    samplers: [{name: importance, pooling: mean}]
  - datasets: [boards]
    models: [*contents]
    training: {hard_negatives: 6, hard_ranks: [30, 150]}
  - datasets: [boards]
    models: [*contents]
    training: {hard_negatives: 6, hard_ranks: [30, 150], curriculum: false}
  - datasets: [movielens-histories]
    models: [ease, ials, lightgcn, mlp, item_knn, popularity]
