"""A numba type for several numbers at once, with their operators: an LLVM vector.

Each lane holds a ``uint16``, a ``uint32``, a ``float32`` or a truth value. Of two types, an
operation takes the wider, and a scalar stands for itself in every lane. LLVM picks the instructions
that the processor has, and all choices give the same bits.

Beside lanes of 16 bits, those of 32 are kept with the even ones first and then the odd ones.
Converting is then a mask and a shift, and no shuffle across the processor's registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_getattr_generic, models, register_model

from decisionsim.kernels.numba_internals import AttributeTemplate, BaseContext, infer_getattr
from decisionsim.kernels.primitives import Lowering, lowers

Lanes = Any
"""One value, or a vector with one in each lane."""

I32, I64 = ir.IntType(32), ir.IntType(64)
SHORT_TRUTH, WIDE_TRUTH = types.int16, types.int32
"""A truth value fills a lane with ones or zeros, and is as wide as what was compared."""
_OPPOSITES = {"!=": "==", "<": ">=", ">": "<="}
"""Processors have the opposite comparison, and the negation then merges with what follows."""


class Vector(types.Type):  # type: ignore[misc]
    """The type of ``width`` lanes of ``element``."""

    def __init__(self, element: types.Type, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")

    @property
    def llvm(self) -> ir.VectorType:
        """The type as LLVM knows it."""
        is_float = self.element == types.float32
        return ir.VectorType(ir.FloatType() if is_float else ir.IntType(self.bits), self.width)

    @property
    def bits(self) -> int:
        """Of one lane."""
        return int(self.element.bitwidth)

    @property
    def is_truth(self) -> bool:
        """Whether the lanes hold truth values."""
        return self.element in (SHORT_TRUTH, WIDE_TRUTH)

    @property
    def truths(self) -> "Vector":
        """The type that comparing two of these gives."""
        return Vector(SHORT_TRUTH if self.bits == 16 else WIDE_TRUTH, self.width)


class Scattered(types.Type):  # type: ignore[misc]
    """A record, or an array inside one, that is another in each lane: an address and offsets."""

    def __init__(self, each: types.Type, width: int) -> None:
        self.each, self.width = each, width
        super().__init__(f"Scattered({each}, {width})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        """What stands for the type in a symbol's name."""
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

    def generic_resolve(self, kind: Scattered, name: str) -> types.Type | None:
        if name == "shape":
            return types.UniTuple(types.intp, kind.each.ndim)
        field = kind.each.typeof(name)
        return Scattered(field, kind.width) if isinstance(field, types.NestedArray) else None


@lower_getattr_generic(Scattered)  # type: ignore[untyped-decorator]
def _scattered_attribute(
    context: BaseContext, builder: ir.IRBuilder, kind: Scattered, value: ir.Value, name: str
) -> ir.Value:
    if name == "shape":
        sizes = types.UniTuple(types.intp, kind.each.ndim)
        return context.get_constant_generic(builder, sizes, kind.each.shape)
    field = builder.gep(builder.extract_value(value, 0), [I32(kind.each.offset(name))])
    return builder.insert_value(value, field, 0)


def rank_of(kind: types.Type) -> int:
    """0 for truth values, 1 for whole numbers, 2 for fractions and 3 for anything else."""
    if isinstance(kind, Vector):
        return 0 if kind.is_truth else rank_of(kind.element)
    classes = types.Boolean, types.Integer, types.Float, object
    return next(rank for rank, each in enumerate(classes) if isinstance(kind, each))


def common(*kinds: types.Type) -> Vector | None:
    """The vector type that holds all these, if there is a vector among them."""
    vectors, rank = [kind for kind in kinds if isinstance(kind, Vector)], max(map(rank_of, kinds))
    if len({kind.width for kind in vectors}) != 1 or rank == 3:
        return None
    short, wide = SHORT_TRUTH, WIDE_TRUTH
    if rank:
        short, wide = (types.uint16, types.uint32) if rank == 1 else (types.float32, types.float32)
    return Vector(wide if any(kind.bits == 32 for kind in vectors) else short, vectors[0].width)


def convert(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, to: Vector
) -> ir.Value:
    """Emit the conversion of a scalar or a vector to the vector type ``to``."""
    if not isinstance(kind, Vector):
        value = context.cast(builder, value, kind, types.boolean if to.is_truth else to.element)
        value = builder.sext(value, to.llvm.element) if to.is_truth else value
        first = builder.insert_element(to.llvm(ir.Undefined), value, I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(I32, to.width)(None))
    if kind == to:
        return value
    if kind.is_truth and not to.is_truth:
        mask = convert(context, builder, value, kind, to.truths)
        ones = builder.bitcast(to.llvm([1] * to.width), mask.type)
        return builder.bitcast(builder.and_(mask, ones), to.llvm)
    if to.is_truth and not kind.is_truth:
        value = _spread(builder, builder.icmp_unsigned("!=", value, kind.llvm(None)), kind.truths)
        return convert(context, builder, value, kind.truths, to)
    words = Vector(types.uint32, to.width)
    if kind.element == types.float32:
        return convert(context, builder, builder.fptoui(value, words.llvm), words, to)
    if to.element == types.float32:
        return builder.uitofp(convert(context, builder, value, kind, words), to.llvm)
    return _widen(builder, value, to) if to.bits == 32 else _narrow(builder, value, to)


def _widen(builder: ir.IRBuilder, value: ir.Value, to: Vector) -> ir.Value:
    half = ir.VectorType(I32, to.width // 2)
    pairs, sixteen = builder.bitcast(value, half), half([16] * half.count)
    down = builder.ashr if to.is_truth else builder.lshr
    even, odd = down(builder.shl(pairs, sixteen), sixteen), down(pairs, sixteen)
    return builder.shuffle_vector(even, odd, to.llvm(list(range(to.width))))


def _narrow(builder: ir.IRBuilder, value: ir.Value, to: Vector) -> ir.Value:
    half = ir.VectorType(I32, to.width // 2)
    even, odd = (
        builder.shuffle_vector(value, value, half(list(range(first, first + half.count))))
        for first in (0, half.count)
    )
    low, high = half([0xFFFF] * half.count), half([16] * half.count)
    return builder.bitcast(builder.or_(builder.and_(even, low), builder.shl(odd, high)), to.llvm)


def blend(
    context: BaseContext,
    builder: ir.IRBuilder,
    holds: ir.Value,
    kind: types.Type,
    yes: ir.Value,
    no: ir.Value,
    to: Vector,
) -> ir.Value:
    """``yes`` where ``holds``, of type ``kind``, is true, and otherwise ``no``."""
    mask = convert(context, builder, holds, kind, to.truths)
    # Processors blend by the sign of a byte or of 32 bits, but not of 16.
    parts = to.llvm if to.bits == 32 else ir.VectorType(ir.IntType(8), 2 * to.width)
    signs = builder.bitcast(mask, mask.type if to.bits == 32 else parts)
    yes, no = builder.bitcast(yes, parts), builder.bitcast(no, parts)
    chosen = builder.select(builder.icmp_signed("<", signs, signs.type(None)), yes, no)
    return builder.bitcast(chosen, to.llvm)


def _spread(builder: ir.IRBuilder, bits: ir.Value, to: Vector) -> ir.Value:
    """One-bit truth values as whole lanes."""
    return fenced(builder, builder.sext(bits, to.llvm), to)


def fenced(builder: ir.IRBuilder, value: ir.Value, kind: Vector) -> ir.Value:
    """``value``, hidden from LLVM at no cost. It would change the lanes' width, and repack them."""
    floats = ir.VectorType(ir.FloatType(), kind.width * kind.bits // 32)
    hidden = call(builder, "arithmetic.fence", floats, builder.bitcast(value, floats))
    return builder.bitcast(hidden, kind.llvm)


def call(builder: ir.IRBuilder, name: str, result: types.Type, *values: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic ``name``, in its version for the first value's type."""
    kind = values[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    signature = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", (), signature)
    return builder.call(function, values)


def _binary(
    functions: tuple[Callable[..., Lanes], ...],
    on_integers: str,
    on_floats: str,
    comparison: str = "",
) -> None:
    def rule(left: types.Type, right: types.Type) -> Lowering:
        kind = common(left, right)
        name = kind and (on_floats if kind.element == types.float32 else on_integers)
        if kind is None or not name or (kind.is_truth and name not in ("and_", "or_", "xor")):
            return None

        def emit(context: BaseContext, builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
            x, y = (convert(context, builder, *each, kind) for each in ((x, left), (y, right)))
            if comparison in _OPPOSITES and kind.element != types.float32:
                opposite = builder.icmp_unsigned(_OPPOSITES[comparison], x, y)
                mask = _spread(builder, opposite, kind.truths)
                return builder.xor(mask, mask.type([-1] * kind.width))
            if comparison:
                return _spread(builder, getattr(builder, name)(comparison, x, y), kind.truths)
            return getattr(builder, name)(x, y)

        return (kind.truths if comparison else kind)(left, right), emit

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
def _square_root(kind: types.Type) -> Lowering:
    if not (isinstance(kind, Vector) and kind.element == types.float32):
        return None
    return kind(kind), lambda _, builder, value: call(builder, "sqrt", value.type, value)


def unsigned(value: Lanes) -> Lanes:
    """A truth value or whole number as a ``uint64``. Lanes keep their width."""
    return np.uint64(value)


def short(value: Lanes) -> Lanes:
    """The low 16 bits, in lanes of that width."""
    return np.uint64(value) & np.uint64(0xFFFF)


def single(value: Lanes) -> Lanes:
    """A number, or lanes of them, in single precision."""
    return np.float32(value)


def _cast(
    function: Callable[..., Lanes], element: types.Type | None, via: types.Type = types.uint64
) -> None:
    scalar = types.float32 if via == types.float32 else types.uint64

    @lowers(function)
    def rule(kind: types.Type) -> Lowering:
        if isinstance(kind, Vector):
            to = Vector(element, kind.width) if element else common(kind, types.uint64)
            return to and (to(kind), lambda c, builder, x: convert(c, builder, x, kind, to))
        return scalar(via), lambda context, builder, x: context.cast(builder, x, via, scalar)


_cast(unsigned, None)
_cast(short, types.uint16, via=types.uint16)
_cast(single, types.float32, via=types.float32)
