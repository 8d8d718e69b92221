"""Patch foraging, after Harhen and Bornstein (2023), PNAS 120 (13), e2216524120."""
