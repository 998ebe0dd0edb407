seeds: 3
datasets:
  loans:
    nodes: {path: books.csv, type: book, id: book, features: [shelf, pages]}
    edges:
      path: loans.csv
      source: reader
      source_type: reader
      target: book
      target_type: book
      time: date
    task: {name: recommend, k: 5}
experiments:
  - datasets: [loans]
    models: [pinsage, mlp, popularity, item_knn]
