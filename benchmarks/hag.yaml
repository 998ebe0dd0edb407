# The graphs of benchmarks/hag.py. This study is run only as far as `ingest`.
datasets:
  large: {from: generated, options: {nodes: 600000, degree: 43}} # over 20M entries
experiments:
  - datasets:
      - squirrel-filtered
      - ogbl-ddi
      - tolokers
      - amazon-photo
      - amazon-computers
      - com-dblp
      - cora
      - large
    models: [gcn]
