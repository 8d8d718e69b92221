"""A model as it is fitted: its fitted parameters give way to a ``box`` of ranges."""

from functools import cache
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, Params
from decisionsim.contract.views import View, Viewed


class Ranged(Viewed):
    """A model's fixed values, and the range that is searched for each of the others."""

    def __init__(self, view: View, flat: dict[str, Any]) -> None:
        super().__init__(view, flat)
        self.model: Any = view.of
        self.ranges: dict[str, tuple[float, float]] = {
            key: flat[f"box.{key}"] for key, field in view.of.fields().items() if field.fit
        }
        for key, (low, high) in self.ranges.items():
            if low > high:
                raise InputError(
                    f"agent.box.{key}=[{low},{high}] is not allowed: put the lower end first"
                )


def _range_field(field: Field) -> Field:
    """A search stays inside its box, so the box may touch an open limit."""
    return Field(
        tuple[float, float],
        optional=False,
        default=field.fit,
        doc=f"range searched: {field.doc}",
        min=field.min if field.above is None else field.above,
        max=field.max if field.below is None else field.below,
    )


@cache
def searchable(model: type[Params]) -> View:
    fixed, box = {}, {}
    for key, field in model.fields().items():
        if not field.fit:
            fixed[key] = field
        elif field.type is float:
            box[f"box.{key}"] = _range_field(field)
        else:
            raise InputError(f"{model.__name__}.{key} must be a float to be fitted")
    if not box:
        raise InputError(f"agent={model.name} has nothing to fit: give a parameter fit=(low, high)")
    return View(model, fixed | box, Ranged)
