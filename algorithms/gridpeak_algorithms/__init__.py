"""gridpeak's mathematics: arrays in, arrays out. No Dask and no file I/O."""
