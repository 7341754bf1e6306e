"""The steps that read rows: survey, summarise and label. Each is one Dask graph."""
