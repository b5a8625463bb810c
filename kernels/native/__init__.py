"""Everything that numba compiles. Nothing outside this package imports numba.

The code works on raw pointers and trusts its callers to have checked sizes and ranks.
"""

if __name__ != "yielory.kernels.native":
    # numba's disk cache records module names, so importing under another name would corrupt it.
    raise ImportError(f"Import this package as yielory.kernels.native, not as {__name__}.")
