"""Where rows come from and where results go: local paths and any fsspec URL."""
