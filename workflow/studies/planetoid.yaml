description: GCN, SGC, GAT, ChebNet and MixHop with their papers' recipes, on the public splits of Cora and CiteSeer.
seeds: 10
experiments:
  - datasets: [cora, citeseer]
    models:
      - mlp
      - {name: gcn, recipe: paper}
      - {name: sgc, recipe: paper}
      - {name: sgc, recipe: paper, solver: auto}
      - {name: gat, recipe: paper}
  - datasets: [cora]
    models: [{name: chebnet, recipe: paper}, {name: mixhop, recipe: paper}]
