"""Starting and supervising an archipelago, locally or on Dask."""
