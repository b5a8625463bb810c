"""Runs Python functions in a worker process that can be killed, as if they ran in the caller.

The caller's objects are the source of truth, and the worker holds a replica of those that the
functions can reach (`graph`). Each side keeps a shallow snapshot of every mutable one (`snapshot`).
Before a call, the caller sends new objects and a patch for each dirty one (`caller_state`). After
it, the worker sends patches for what the function wrote and rolls those writes back
(`worker_state`). The caller applies the winner's patches only, and the next sync passes them on.

Pickles refer to an object that both sides have by its key: its `id` in the caller, or a negative
number if it belongs to the arguments of one call.
"""
