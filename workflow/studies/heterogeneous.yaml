description: >-
  HetGNN beside sage and gat on typed graphs. On Academic all three read the same contents, and the
  first two tables cross the sampler with the network at an equal number of parameters. HetGNN's
  authors report a macro-F1 of 97.8 there, from embeddings learned without labels.
seeds: 3
datasets:
  academic-no-venues: {from: academic, options: {venues: false}}
  academic-embed: {from: academic, task: embed}
  academic-embed-no-venues: {from: academic, task: embed, options: {venues: false}}
  academic-new-authors: {from: academic, task: embed, inductive: true}
  academic-transfer:
    from: academic
    task: {name: node, transfer_to: paper}
    options: {venues: false, paper_labels: true}
experiments:
  # The numbers of neighbours were chosen on validation scores. The paper has [10, 10, 3].
  - datasets: [academic]
    models:
      - &hetgnn {name: hetgnn, neighbours: [3, 3, 1]}
      - {name: sage, contents: 64, depth: 1, classifier: true, width: 292}
      - &narrow {name: sage, contents: 64, depth: 1, classifier: true, width: 32}
    samplers: [&restart {name: restart, neighbours: [3, 3, 1], batch_size: 512}, &uniform {name: neighbor, fanout: [7], batch_size: 512}]
    training: &supervised {epochs: 60, patience: 20}
  - datasets: [academic-no-venues]
    models:
      - &hetgnn2 {name: hetgnn, neighbours: [3]}
      - {name: sage, contents: 64, depth: 1, classifier: true, width: 259}
      - *narrow
    samplers: [&restart2 {name: restart, neighbours: [3], batch_size: 512}, *uniform]
    training: *supervised
  - datasets: [academic, academic-no-venues]
    models: &peers [mlp, {name: sage, contents: 64}, {name: gat, contents: 64}]
    training: *supervised

  - datasets: [academic-embed, academic-new-authors]
    models: [*hetgnn]
    samplers: [*restart]
    training: &unsupervised {epochs: 2, steps: 50}
  - datasets: [academic-embed-no-venues]
    models: [*hetgnn2]
    samplers: [*restart2]
    training: *unsupervised
  - datasets: [academic-embed, academic-embed-no-venues, academic-new-authors]
    models: *peers
    samplers: [{name: neighbor, fanout: [10, 5], batch_size: 512}]
    training: *unsupervised

  - datasets: [academic-transfer]
    models: [mlp, {name: ktn, contents: 64}, {name: ktn, contents: 64, matching: 0}, {name: sage, contents: 64}]
    training: {epochs: 100, patience: 30}

  - datasets: [hetero-acm, hetero-dblp]
    models: [mlp, sage, gat, hetgnn, rgcn]
    training: *supervised
