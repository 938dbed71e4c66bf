"""Fixed-width float32 vectors for Numba kernels.

LLVM keeps such a vector in registers across a loop, on any processor. Numba's own vectoriser
cannot: it loads and stores the running sum once for each neighbour. Offsets are into the flat
C-ordered array and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# Untyped, since a checker would count the typing context among the arguments.
intrinsic: Any = extending.intrinsic


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _address(context: Any, builder: Any, kind: Any, args: Any, vector: Any) -> Any:
    array, offset = args[:2]
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _is_flat(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, int32 = context.get_value_type(signature.return_type), ir.IntType(32)
        first = builder.insert_element(vector(None), args[0], int32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(int32, vector.count)(None))

    return Vector(width.literal_value)(types.float32, width), build


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, args, vector), align=4, typ=vector)

    return (
        (Vector(width.literal_value)(array, types.intp, width), build) if _is_flat(array) else None
    )


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, args[2].type), align=4)

    return (types.void(array, types.intp, vector), build) if _is_flat(array) else None


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(
            builder.fmul(*args[:2], flags=["contract"]), args[2], flags=["contract"]
        )

    return a(a, a, a), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real = ir.FloatType()
        name, kind = (
            f"llvm.vector.reduce.fadd.v{vector.width}f32",
            ir.FunctionType(real, [real, args[0].type]),
        )
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [real(-0.0), args[0]], fastmath=["reassoc"])

    return types.float32(vector), build


@intrinsic
def reaches(_: Any, a: Any, b: Any) -> Any:
    """A bit for each of up to 64 elements, set where a ≥ b or either is NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_unordered(">=", *args)
        return builder.zext(builder.bitcast(flags, ir.IntType(a.width)), ir.IntType(64))

    return types.uint64(a, a), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.intp(types.uint64), build


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Ask for the cache lines that `load` will need. A wrong offset does no harm."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int32, byte = ir.IntType(32), ir.IntType(8)
        start = _address(context, builder, array, args, byte)
        kind = ir.FunctionType(ir.VoidType(), [start.type, int32, int32, int32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 4 * width.literal_value, 64):
            builder.call(hint, [builder.gep(start, [int32(line)]), int32(0), int32(3), int32(1)])

    return types.void(array, types.intp, width), build
