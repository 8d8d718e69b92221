"""Any model of choices on any table of them: fit, check, recover and simulate."""
