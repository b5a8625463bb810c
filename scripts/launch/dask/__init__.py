"""An archipelago on a Dask cluster: one island for each worker.

    backend --assignments, through Dask--> plugin (in the worker) --a pipe--> island (a process)

An island keeps nothing. Its answers and batches come back in the Dask task's result, and the
launcher stores them in one transaction and relays the batches to the CIA. So an assignment that
Dask runs twice is still recorded once. Islands fetch the others' experience from the CIA.
"""
