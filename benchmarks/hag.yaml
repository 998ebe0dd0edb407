# The graphs of benchmarks/hag.py. This study is run only as far as `ingest`.
experiments:
  - datasets:
      - squirrel-filtered
      - ogbl-ddi
      - tolokers
      - amazon-photo
      - amazon-computers
      - com-dblp
      - cora
    models: [gcn]
