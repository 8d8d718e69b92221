"""Predator and prey on a grid, after Mugan and MacIver (2020), Nature Communications 11, 3057."""
