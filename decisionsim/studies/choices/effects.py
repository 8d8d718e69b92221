"""The effects of groups, conditions and covariates, from each posterior."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Figure, Finding, Note, Sweep, Table, plots
from decisionsim.reporting.privacy import without_paths
from decisionsim.reporting.scales import shortened
from decisionsim.results.group_fits import group_fits, is_effect, sentences, title_of

MOST_FITS = 12


def of_groups(sweep: Sweep) -> Iterator[Finding]:
    """For each fit: any warnings, a plot, a sentence for each effect, and the table."""
    fits = group_fits(sweep)
    for fit in fits:
        yield from (Note(without_paths(f"{title_of(fit)}: {text}")) for text in fit.warnings)
    for number, fit in enumerate((fit for fit in fits[:MOST_FITS] if fit.effects), 1):
        title, table = without_paths(title_of(fit)), pd.DataFrame(fit.effects)
        if len(effects := table[table["term"].map(is_effect)]):
            yield _figure(f"choices_effects_{number}", title, fit.model, effects)
        yield from (Note(f"{title}: {text}") for text in sentences(fit))
        yield Table(
            f"choices_posterior_{number}",
            f"The group's posterior under {title}",
            "The columns from mean to high are in the logit of the position on the parameter's "
            "scale, and the value columns in its own units. Intervals hold 95 %.",
            table,
        )
    if len(fits) > MOST_FITS:
        yield Note(f"Only {MOST_FITS} of {len(fits)} group fits are shown: pick some with --plan.")


def _figure(name: str, title: str, model: str, effects: pd.DataFrame) -> Figure:
    terms, parts = list(effects["term"].unique()), effects.groupby("parameter", sort=False)
    figure, axes = plots.panels(len(parts), size=(3.0, 1.2 + 0.35 * len(terms)), sharey=True)
    colour = plots.colour("agent", model)
    for axis, (parameter, own) in zip(axes, parts, strict=True):
        places = own["term"].map(terms.index)
        axis.axvline(0, color="black", lw=0.7)
        axis.hlines(places, own["value_low"], own["value_high"], color=colour)
        axis.plot(own["value"], places, "o", color=colour)
        axis.set_yticks(range(len(terms)), [shortened(term, 44) for term in terms])
        axis.set(xlabel=f"Change in {plots.label(str(parameter))}", ylim=(len(terms) - 0.5, -0.5))
        axis.locator_params(axis="x", nbins=4)
    caption = (
        "Posterior means and 95 % intervals, for the typical person. A factor's effect is a "
        "difference between two levels, and a number's is for each of its SDs."
    )
    return Figure(name, f"Effects under {title}", caption, figure, effects)
