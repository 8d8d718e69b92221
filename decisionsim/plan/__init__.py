"""From overrides to a frozen plan."""
