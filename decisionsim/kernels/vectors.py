"""A numba type for several numbers at once, with their operators: an LLVM vector.

Each lane holds a ``uint32``, a ``float32`` or a truth value. A scalar beside a vector stands for
itself in every lane. LLVM picks the instructions that the processor has, and all choices give the
same bits.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from decisionsim.kernels.primitives import Lowering, lowers

I32 = ir.IntType(32)
_ELEMENTS = {types.uint32: I32, types.float32: ir.FloatType(), types.boolean: ir.IntType(1)}


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.width)


class Scattered(types.Type):  # type: ignore[misc]
    """A record, or an array inside one, that is another in each lane: an address and offsets."""

    def __init__(self, each: Any, width: int) -> None:
        self.each, self.width = each, width
        super().__init__(f"Scattered({each}, {width})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "Scattered", (self.each, self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


@register_model(Scattered)
class _ScatteredModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Scattered) -> None:
        members = [("base", types.voidptr), ("offsets", Vector(types.uint32, kind.width))]
        super().__init__(manager, kind, members)


@infer_getattr
class _ScatteredAttributes(AttributeTemplate):  # type: ignore[misc]
    key = Scattered

    def generic_resolve(self, kind: Scattered, name: str) -> Any:
        if name == "shape":
            return types.UniTuple(types.intp, kind.each.ndim)
        field = kind.each.typeof(name)
        return Scattered(field, kind.width) if isinstance(field, types.NestedArray) else None


@lower_getattr_generic(Scattered)
def _scattered_attribute(context: Any, builder: Any, kind: Scattered, value: Any, name: str) -> Any:
    if name == "shape":
        sizes = types.UniTuple(types.intp, kind.each.ndim)
        return context.get_constant_generic(builder, sizes, kind.each.shape)
    field = builder.gep(builder.extract_value(value, 0), [I32(kind.each.offset(name))])
    return builder.insert_value(value, field, 0)


def element_of(kind: Any) -> Any:
    """What a lane holds of a value of this type, or ``None`` if it cannot hold one."""
    if isinstance(kind, Vector):
        return kind.element
    if isinstance(kind, types.Integer):
        return types.uint32
    if isinstance(kind, types.Float):
        return types.float32
    return types.boolean if isinstance(kind, types.Boolean) else None


def common(*kinds: Any) -> Vector | None:
    """The vector type that holds all these, if there is a vector among them."""
    widths = {kind.width for kind in kinds if isinstance(kind, Vector)}
    elements = {element_of(kind) for kind in kinds}
    if len(widths) != 1 or None in elements:
        return None
    order = (types.float32, types.uint32, types.boolean)
    return Vector(next(each for each in order if each in elements), widths.pop())


def convert(context: Any, builder: Any, value: Any, kind: Any, to: Vector) -> Any:
    if not isinstance(kind, Vector):
        value = context.cast(builder, value, kind, to.element)
        first = builder.insert_element(to.llvm(ir.Undefined), value, I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(I32, to.width)(None))
    if kind.element == to.element:
        return value
    if to.element == types.boolean:
        return builder.icmp_unsigned("!=", value, kind.llvm(None))
    if kind.element == types.float32:
        return builder.fptoui(value, to.llvm)
    widen = builder.uitofp if to.element == types.float32 else builder.zext
    return widen(value, to.llvm)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call the LLVM intrinsic ``name``, in its version for the first value's type."""
    kind = values[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    signature = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", (), signature)
    return builder.call(function, values)


def _binary(functions: Any, on_integers: str, on_floats: str, comparison: str = "") -> None:
    def rule(left: Any, right: Any) -> Lowering:
        kind = common(left, right)
        name = kind and (on_floats if kind.element == types.float32 else on_integers)
        if kind is None or not name:
            return None

        def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
            x, y = (convert(context, builder, *each, kind) for each in ((x, left), (y, right)))
            instruction = getattr(builder, name)
            return instruction(comparison, x, y) if comparison else instruction(x, y)

        return (Vector(types.boolean, kind.width) if comparison else kind)(left, right), emit

    for function in functions:
        lowers(function, (Vector, types.Any), (types.Number, Vector), (types.Boolean, Vector))(rule)


_binary((operator.add, operator.iadd), "add", "fadd")
_binary((operator.sub, operator.isub), "sub", "fsub")
_binary((operator.mul, operator.imul), "mul", "fmul")
_binary((operator.truediv,), "", "fdiv")
_binary((operator.and_, operator.iand), "and_", "")
_binary((operator.or_, operator.ior), "or_", "")
_binary((operator.xor, operator.ixor), "xor", "")
_binary((operator.lshift,), "shl", "")
_binary((operator.rshift,), "lshr", "")
_binary((operator.eq,), "icmp_unsigned", "fcmp_ordered", "==")
_binary((operator.ne,), "icmp_unsigned", "fcmp_unordered", "!=")
_binary((operator.lt,), "icmp_unsigned", "fcmp_ordered", "<")
_binary((operator.le,), "icmp_unsigned", "fcmp_ordered", "<=")
_binary((operator.gt,), "icmp_unsigned", "fcmp_ordered", ">")
_binary((operator.ge,), "icmp_unsigned", "fcmp_ordered", ">=")


@lowers(math.sqrt, (Vector,))
def _square_root(kind: Any) -> Lowering:
    if not (isinstance(kind, Vector) and kind.element == types.float32):
        return None
    return kind(kind), lambda _, builder, value: call(builder, "sqrt", value.type, value)


def unsigned(value: Any) -> Any:
    """A truth value or whole number as a ``uint64``, or lanes of them as ``uint32``."""
    return np.uint64(value)


def single(value: Any) -> Any:
    """A number, or lanes of them, in single precision."""
    return np.float32(value)


def _cast(function: Any, scalar: Any) -> None:
    @lowers(function)
    def rule(kind: Any) -> Lowering:
        if not isinstance(kind, Vector):
            return element_of(kind) and (scalar(scalar), lambda _, __, value: value)
        to = Vector(element_of(scalar), kind.width)
        return to(kind), lambda context, builder, x: convert(context, builder, x, kind, to)


_cast(unsigned, types.uint64)
_cast(single, types.float32)
