description: >-
  Forecasts from linked tables and timed ratings. On Formula 1, RelBench's network has an AUC of 72.6
  for dnf and 75.5 for top3, and a mean absolute error of 4.02 for the position.
seeds: 3
experiments:
  - datasets: [f1-dnf, f1-top3, f1-position, bitcoin-otc, berka]
    models: auto
