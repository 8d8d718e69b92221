"""The local stage: Newton's method in a trust region, inside the unit cube.

Derivatives come from a stencil of nearby points, so a model needs none of its own. Many descents
move side by side. ``_advance`` takes the losses at their stencils and lays out the next ones; it
never calls the loss, and so is compiled once for all models.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.fitting.ranges import MAX_DIMENSIONS
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import record

Loss = Callable[[Floats, Ints], Floats]
"""From ``points[point, axis]`` and a fold for each, ``[point, fold]``; other folds may be unset."""

LOW, HIGH = 1e-9, 1 - 1e-9
"""Points stay just inside the cube, so that a range may end where its model is undefined."""
SPACING = 1e-5
TOLERANCE = 1e-7
"""A descent has settled when its next step promises to lower the loss by less than this."""
FIRST_RADIUS, LEAST_RADIUS = 0.2, 1e-6
MAX_STEPS = 200
LEVEL = 1e-2
"""The loss is level along an axis if its slope and its curvature are both below this."""
NEAR = 0.02
"""A descent ends when it heads for a point this near to that of a better one."""

NEW, MOVING, SETTLED, STUCK, EXHAUSTED, MERGED = range(6)
"""A descent is stuck when no step keeps its promise, as at a kink or a jump of the loss."""

Descent = Any
"""One record of the type ``DESCENT``."""
DESCENT = record(
    [
        ("fold", np.int64),
        ("state", np.int64),
        ("steps", np.int64),
        ("rough", np.bool_),  # stuck, or level along an axis: a staircase or a plateau, perhaps
        ("loss", np.float64),  # at ``point``
        ("radius", np.float64),
        ("promise", np.float64),  # the fall of the loss expected at ``proposal``
        ("point", np.float64, MAX_DIMENSIONS),
        ("proposal", np.float64, MAX_DIMENSIONS),
        ("gradient", np.float64, MAX_DIMENSIONS),
        ("hessian", np.float64, (MAX_DIMENSIONS, MAX_DIMENSIONS)),
    ]
)


class _Scratch(NamedTuple):
    factor: Floats  # [axis, axis]
    step: Floats
    pinned: Floats  # 1 for an axis whose step ends on a face of the cube


@helper
def _inward(position: float) -> float:
    return SPACING if position < 0.5 else -SPACING


@helper
def _lay_out(descent: Descent, stencil: Floats) -> None:
    """The proposal, and then a step along axis i and one along axis j, for j from none to i."""
    dimensions, row = stencil.shape[1], 1
    for point in range(len(stencil)):
        for axis in range(dimensions):
            stencil[point, axis] = descent.proposal[axis]
    for i in range(dimensions):
        for j in range(-1, i + 1):
            stencil[row, i] += _inward(descent.proposal[i])
            if j >= 0:
                stencil[row, j] += _inward(descent.proposal[j])
            row += 1


@helper
def _move(descent: Descent, dimensions: int, losses: Floats) -> None:
    """Go to the proposal, and take the derivatives there from the stencil's ``losses``."""
    descent.loss = here = losses[0]
    descent.rough = False
    for i in range(dimensions):
        descent.point[i], first = descent.proposal[i], i * (i + 3) // 2 + 1
        h = _inward(descent.point[i])
        for j in range(i + 1):
            bend = losses[first + 1 + j] - losses[first] - losses[j * (j + 3) // 2 + 1] + here
            descent.hessian[i, j] = descent.hessian[j, i] = bend / (h * _inward(descent.point[j]))
        descent.gradient[i] = (losses[first] - here) / h - descent.hessian[i, i] * h / 2
        descent.rough |= max(abs(descent.gradient[i]), abs(descent.hessian[i, i])) < LEVEL


@helper
def _judge(descent: Descent, dimensions: int, losses: Floats) -> None:
    """Take the proposal if it is better, and trust the quadratic as far as it has deserved."""
    fall, length = descent.loss - losses[0], 0.0
    for axis in range(dimensions):
        length = max(length, abs(descent.proposal[axis] - descent.point[axis]))
    if descent.steps > 0 and not fall > 0.25 * descent.promise:
        descent.radius = length / 3
    elif descent.steps > 0 and fall > 0.75 * descent.promise:
        descent.radius = max(descent.radius, 2 * length)
    if descent.steps == 0 or fall > 0:
        _move(descent, dimensions, losses)
    descent.steps += 1


@helper
def _solve(descent: Descent, damping: float, scratch: _Scratch) -> bool:
    """Solve (H + damping I) step = -gradient along the axes that are not pinned, by Cholesky.

    False if that matrix is not positive definite.
    """
    factor, step, pinned = scratch
    for i in range(len(step)):
        if pinned[i]:
            continue
        step[i] = -descent.gradient[i]
        for j in range(len(step)):
            if pinned[j]:
                step[i] -= descent.hessian[i, j] * step[j]
                factor[i, j] = 0.0
            elif j <= i:
                rest = descent.hessian[i, j]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                if j < i:
                    factor[i, j] = rest / factor[j, j]
                    step[i] -= factor[i, j] * step[j]
                elif rest + damping > 0:
                    factor[i, i] = math.sqrt(rest + damping)
                else:
                    return False
        step[i] /= factor[i, i]
    for i in range(len(step) - 1, -1, -1):
        if not pinned[i]:
            step[i] /= factor[i, i]
            for j in range(i):
                step[j] -= factor[i, j] * step[i]
    return True


@helper
def _try_step(descent: Descent, damping: float, scratch: _Scratch) -> bool:
    """A step that pins each axis on which it would leave the cube. False if it is too bold."""
    point, step, pinned = descent.point, scratch.step, scratch.pinned
    for axis in range(len(step)):
        slope, step[axis] = descent.gradient[axis], 0.0
        pinned[axis] = (point[axis] <= LOW and slope >= 0) or (point[axis] >= HIGH and slope <= 0)
    while _solve(descent, damping, scratch):
        first, share, length = -1, 1.0, 0.0  # the face met first, and how far along the step
        for axis in range(len(step)):
            room = (HIGH if step[axis] > 0 else LOW) - point[axis]
            length = max(length, abs(step[axis]))
            if not pinned[axis] and abs(room) < share * abs(step[axis]):
                first, share = axis, abs(room / step[axis])
        if first < 0:
            return bool(length <= descent.radius)
        pinned[first], step[first] = 1.0, (HIGH if step[first] > 0 else LOW) - point[first]
    return False


@helper
def _propose(descent: Descent, scratch: _Scratch) -> None:
    """The least damped step that lies within the radius and goes downhill."""
    step, damping, steepest = scratch.step, 0.0, 1e-12
    for axis in range(len(step)):
        steepest = max(steepest, abs(descent.gradient[axis]))
    while damping < 1e30:
        if _try_step(descent, damping, scratch):
            descent.promise = 0.0
            for i in range(len(step)):
                position = descent.point[i] + step[i]
                descent.proposal[i] = LOW if position < 2 * LOW else position
                descent.proposal[i] = HIGH if position > HIGH - LOW else descent.proposal[i]
                descent.promise -= descent.gradient[i] * step[i]
                for j in range(len(step)):
                    descent.promise -= descent.hessian[i, j] * step[i] * step[j] / 2
            if descent.promise >= 0:
                return
        damping = max(2 * damping, 1e-3 * steepest / descent.radius)
    descent.promise = 0.0


@helper
def _follows_another(descent: Descent, descents: Records, dimensions: int) -> bool:
    for other in descents:
        if other.fold == descent.fold and other.steps > 0 and other.loss < descent.loss:
            distance = 0.0
            for axis in range(dimensions):
                distance = max(distance, abs(descent.proposal[axis] - other.proposal[axis]))
            if distance < NEAR:
                return True
    return False


@kernel
def _advance(descents: Records, losses: Floats, points: Floats, folds: Ints) -> int:
    """Returns the number of ``points`` laid out: a stencil for each descent that goes on."""
    dimensions = points.shape[1]
    size = (dimensions + 1) * (dimensions + 2) // 2
    space = np.empty((dimensions + 2, dimensions))
    scratch, read, written = _Scratch(space[2:], space[0], space[1]), 0, 0
    for descent in descents:
        if descent.state == MOVING:
            _judge(descent, dimensions, losses[read : read + size, descent.fold])
            read += size
            _propose(descent, scratch)
            if descent.promise < TOLERANCE and descent.radius > 100 * SPACING:
                descent.state = SETTLED
            elif descent.promise < TOLERANCE or descent.radius < LEAST_RADIUS:
                descent.state, descent.rough = STUCK, True
            elif descent.steps == MAX_STEPS:
                descent.state = EXHAUSTED
            elif _follows_another(descent, descents, dimensions):
                descent.state = MERGED
        if descent.state <= MOVING:
            descent.state = MOVING
            _lay_out(descent, points[written : written + size])
            for point in range(written, written + size):
                folds[point] = descent.fold
            written += size
    return written


def descend(loss: Loss, starts: Floats, folds: Ints) -> Records:
    """A ``DESCENT`` from each of ``starts[descent, axis]``, on that descent's fold."""
    count, dimensions = starts.shape
    descents = np.zeros(count, DESCENT)
    descents["fold"], descents["radius"] = folds, FIRST_RADIUS
    descents["proposal"][:, :dimensions] = starts
    room = count * (dimensions + 1) * (dimensions + 2) // 2
    points, wanted = np.empty((room, dimensions)), np.empty(room, np.int64)
    losses: Floats = np.empty((0, 0))
    while laid_out := _advance(descents, losses, points, wanted):
        losses = loss(points[:laid_out], wanted[:laid_out])
    return descents
