"""Fitting models to people: search, folds, groups and recovery. It knows no paper."""
