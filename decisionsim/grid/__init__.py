"""From overrides to cells, and from cells to a plan."""
