"""Tools for numba kernels. Only ``records`` can be imported without numba."""
