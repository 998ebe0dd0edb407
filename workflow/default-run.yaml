# The studies of a plain `snakemake --cores all`, cut down for a machine with 2 cores. Every model,
# sampler, task and claim stays. A study that is run by name keeps all that its own file has.
#
#   seeds    in place of the study's. Seed i takes fold i, so this cuts folds too.
#   trials   the most that a search or a tuning may try
#   without  the configurations to leave out, by the columns of results.csv
demo: {seeds: 3}
planetoid: {seeds: 3}
catalogue:
  seeds: 1
  without:
    - dataset: [amazon-photo, amazon-computers, blogcatalog, flickr-attributed, facebook-pages]
    - dataset: [tolokers, squirrel-filtered, chameleon-filtered, actor, texas]
    - model: sage
graphsage: {seeds: 2}
sampling:
  seeds: 3
  without:
    - dataset: tolokers
    - {dataset: amazon-computers, sampler: [labor, importance, asgcn, gcnbs, pass, shadow, cluster]}
    - {dataset: amazon-computers, sampler: [fastgcn, ladies], variant: ""}
    - variant: [estimator=authors, estimator=unbiased, scope=khop, "fanout=[3]", "fanout=[3] degree_exponent=0.5"]
hag:
  seeds: 3
  without:
    - dataset: amazon-computers
    - model: gprgnn
recommend:
  seeds: 2
  without:
    - {dataset: movielens-genres, variant: learn_ids=true}
    - {dataset: movielens-small, variant: hard_negatives=6 curriculum=false}
heterogeneous:
  seeds: 1
  without:
    - dataset: [academic, academic-no-venues, academic-embed-no-venues, hetero-acm, hetero-dblp]
links:
  seeds: 3
  without:
    - {model: [gcn, sage, deepwalk], dataset: cora}
    - dataset: citeseer-hits
    - {dataset: movielens-ratings, model: sage, variant: embedding=16 epochs=100}
unsupervised:
  seeds: 1
  without:
    - {model: sage, dataset: citeseer}
graphs:
  seeds: 2
  without:
    - {dataset: [proteins, imdb-binary], model: gcn}
    - dataset: [ptc-mr, nci1]
    - variant: [readout=mean, readout=max]
heterophily:
  seeds: 1
  without:
    - dataset: [chameleon-filtered, actor]
    - {dataset: texas, model: [sage, chebnet, mixhop]}
depth:
  seeds: 3
  without:
    - dataset: [trees-4-leaves, trees-4-leaves-and-stem, trees-16-leaves]
    - sampler: shadow
    - variant: [depth=4, depth=32, depth=4 residual=true, depth=32 residual=true]
    - variant: [depth=4 normalisation=pair, depth=32 normalisation=pair]
    - variant:
        - residual=true normalisation=pair
        - depth=4 residual=true normalisation=pair
        - depth=8 residual=true normalisation=pair
        - depth=16 residual=true normalisation=pair
        - depth=32 residual=true normalisation=pair
expressiveness:
  seeds: 1
  without:
    - dataset: sr25
    - model: gnnak
    - {dataset: graph8c, variant: positional=walk}
temporal:
  seeds: 1
  without:
    - dataset: berka
search:
  seeds: 1
  trials: 5
  without:
    - dataset: [amazon-photo, actor]
