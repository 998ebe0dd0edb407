seeds: 1
datasets:
  node: &node
    nodes: {path: ../format-1/nodes.csv, label: group}
    edges: {path: ../format-1/edges.csv, source: from, target: to, weight: amount}
  classical: *node
  auto: *node
  link:
    nodes: {path: ../format-1/nodes.csv}
    edges: {path: ../format-1/edges.csv, source: from, target: to}
    task: link
  edge:
    edges: {path: payments.csv, source: from, target: to, directed: true, time: sent, label: late, features: [amount]}
    task: edge
  forecast:
    edges: {path: payments.csv, source: from, target: to, directed: true, time: sent, label: late, features: [amount], known_after: 2d}
  typed:
    nodes: {path: ../format-1/nodes.csv, type: person, label: group}
    edges: {path: visits.csv, source_type: person, target_type: place}
  graph:
    nodes: {path: ../format-1/atoms.csv, id: atom, graph: molecule}
    edges: {path: ../format-1/bonds.csv, source: from, target: to, graph: molecule, features: [bond]}
    graphs: {path: ../format-1/molecules.csv, id: molecule, label: active}
    split: {folds: 3, validation: 0.3}
  recommend:
    edges: {path: ../format-1/loans.csv, source: reader, source_type: reader, target: book, target_type: book, time: date}
    task: {name: recommend, k: 3}
  links:
    nodes: {path: ../format-1/nodes.csv, show: [group]}
    edges: {path: ../format-1/edges.csv, source: from, target: to}
    task: {name: link, k: 3}
  history:
    edges: {path: ../format-1/loans.csv, source: reader, source_type: reader, target: book, target_type: book, time: date}
    task: {name: recommend, k: 3, query: history}
experiments:
  - datasets: [node, link, edge, typed]
    models: [{name: sage, width: 4, embedding: 4}]
    training: {epochs: 20}
  - datasets: [classical]
    models: [label_propagation]
  - datasets: [forecast]
    models: [{name: trees, rounds: 5}, {name: sage, width: 4}, {name: tgat, width: 4}, ensemble]
    training: {epochs: 5}
  - datasets: [auto]
    models:
      - {name: trees, recipe: boosted, rounds: 5}
      - {name: label_propagation, recipe: plain}
      - {name: gcn, recipe: residual, width: 4}
      - {name: rgcn, recipe: labels, width: 4, spectral: 4}
      - {name: mlp, recipe: plain, width: 4}
      - ensemble
    training: {epochs: 10}
    refit: true
  - datasets: [graph]
    models: [{name: mpnn, width: 4, embedding: 4, depth: 2}]
    training: {epochs: 20}
  - datasets: [recommend]
    models: [{name: pinsage, width: 8, embedding: 4}]
    training: {epochs: 2}
  - datasets: [links]
    models: [{name: trees, rounds: 5}, resource_allocation, {name: ncn, width: 4, embedding: 4}, reranker]
    training: {epochs: 5}
  - datasets: [history]
    models: [ease, {name: ials, embedding: 4}, {name: lightgcn, width: 4, embedding: 4}, reranker]
    training: {epochs: 2}
