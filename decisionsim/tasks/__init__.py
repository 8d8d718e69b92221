"""The task contract, and one folder per study.

In a study's folder only the kernel modules import numba, and ``task.py`` imports them inside
``run``, so that planning and reporting stay light.
"""
