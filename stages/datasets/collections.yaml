# Data sets of many graphs. The fields are the same as in catalogue.yaml.

generated-forest:
  description: Generated trees with coloured nodes, labelled as homophilous or heterophilous.
  credit: Graphmill's generator
  licence: MIT
  reader: forest
  task: graph
  split: {folds: 10}
  generated: true

generated-multisets:
  description: Generated star graphs, one for each multiset of leaf colours.
  credit: Graphmill's generator, after Xu et al. 2019
  licence: MIT
  reader: multisets
  task: separate
  generated: true

mutag: &mutag
  description: Nitro compounds, labelled by whether they cause mutations. Bonds have a type.
  credit: Debnath et al. 1991; Morris et al. 2020
  licence: ECL-2.0 (a third party's copy)
  reader: tu
  task: graph
  split: {folds: 10}
  url: https://raw.githubusercontent.com/bknyaz/graph_nn/72eaa1c6bd70a90fde772ad4a21049ccd6bc97a2
  files:
    data/MUTAG.zip: 20f52db82d6d85d5f67d2fa42c3fb705d05934be44329314ab17b05d0c012f7e

ptc-mr:
  <<: *mutag
  description: Compounds, labelled by whether they cause cancer in male rats. Bonds have a type.
  credit: Helma et al. 2001; Morris et al. 2020
  files:
    data/PTC_MR.zip: 2f935126a9ec684e13ed9ff5ea389f62c4c70f41dcedb3e1114c0b0947103200

proteins:
  <<: *mutag
  description: Proteins as graphs of their structural elements, labelled by whether they are enzymes.
  credit: Borgwardt et al. 2005; Morris et al. 2020
  options: {attributes: false}
  files:
    data/PROTEINS.zip: fe9d19741637486ea1fd285bf669fce0b117e10b03cdd379f6a5e6197fc830ae

imdb-binary:
  <<: *mutag
  description: Ego networks of film actors, without features, labelled by genre.
  credit: Yanardag and Vishwanathan 2015; Morris et al. 2020
  files:
    data/IMDB-BINARY.zip: 2a4abb6431ec1ab025a6fbcd3b546607191f79a1e0aef0f42cd8bd4ec1546116

nci1:
  <<: *mutag
  description: Compounds, labelled by their activity against lung cancer.
  credit: Wale et al. 2008; Morris et al. 2020
  files:
    data/NCI1.zip: eae6b0c076d59e667c67de0039cfc3214eefb91a8dddc2fa3099126da02d4376

csl:
  description: Ten 4-regular cycles with skip links, each in 15 copies. 1-WL cannot distinguish them.
  credit: Murphy et al. 2019
  licence: none stated
  reader: csl
  task: graph
  split: {folds: 5, validation: 0.25}
  url: https://raw.githubusercontent.com/PurdueMINDS/RelationalPooling/a20f707deb437f171d4b2c0b28ca8aa3efbfac3d
  files:
    Synthetic_Data/graphs_Kary_Deterministic_Graphs.pkl: 356281ea02e70241ae462426025afa72d00f6645e82df836dc3f29ad69cf9461

graph8c: &graph8c
  description: All 11,117 connected graphs of eight nodes.
  credit: McKay; Balcilar et al. 2021
  licence: MIT (a third party's copy)
  reader: graph6
  task: separate
  url: https://raw.githubusercontent.com/balcilar/gnn-matlang/0d90cb17056c1599bbd627f9c6cd994b160feadd
  files:
    dataset/graph8c/raw/graph8c.g6: 0002354f1ab3344a2706626a037ad15367bf23a2163aa68f552c3a169ca9a036

sr25:
  <<: *graph8c
  description: The 15 strongly regular graphs with the parameters (25, 12, 5, 6).
  credit: Spence; Balcilar et al. 2021
  files:
    dataset/sr25/raw/sr251256.g6: f55f86eb48cd61c3315c62341cc3a8c59289c58504edb3ab859d7ef2068b9aa4
