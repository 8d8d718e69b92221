"""The packaged models, a folder per paper.

In such a folder only the kernel modules import numba, and ``task.py`` imports them inside
``run``, so that planning and reporting stay light.
"""
