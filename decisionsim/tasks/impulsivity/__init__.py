"""Three tasks in which impulsive choice can pay, after Burk and Averbeck (2023)."""
