"""The tiger problem, by recursion over beliefs."""

from functools import cache


@cache
def tiger_values(lead, steps):
    """Of each action, when door 1 has been heard ``lead`` times more than door 0."""
    if not steps:
        return (0.0,)
    belief = 1 / (1 + (0.15 / 0.85) ** lead)
    hears_one = 0.85 * belief + 0.15 * (1 - belief)
    anew, up, down = (0.95 * max(tiger_values(each, steps - 1)) for each in (0, lead + 1, lead - 1))
    listening = -1 + hears_one * up + (1 - hears_one) * down
    return 110 * belief - 100 + anew, 10 - 110 * belief + anew, listening
