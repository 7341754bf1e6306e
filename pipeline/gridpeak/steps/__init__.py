"""The steps of a fit: survey, grid, summarise, cluster and label. `fit` runs them in order."""
