"""An archipelago on a Dask cluster: one island for each worker.

    fleet  --orders, through Dask-->  host (in the worker)  --a pipe-->  island (its own process)

An island keeps nothing. Its answers and batches come back in the task's result, and the launcher
stores them in one transaction and relays the batches to the CIA. So an order that Dask runs twice
is still recorded once. Islands fetch the others' experience from the CIA themselves.
"""
