description: The models with their default settings, on the catalogue's real graphs.
seeds: 5
experiments:
  - datasets:
      - citation-dblp
      - amazon-photo
      - amazon-computers
      - blogcatalog
      - flickr-attributed
      - tolokers
      - squirrel-filtered
      - chameleon-filtered
      - actor
      - texas
      - facebook-pages
      - twitch-ptbr
      - wiki-chameleon
    models: [mlp, gcn, sage]
  - datasets: [amazon-photo]
    models: [sgc, gat, gin, {name: sage, aggregator: gcn}, {name: sage, aggregator: pool}]
