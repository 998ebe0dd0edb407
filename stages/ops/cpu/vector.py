"""Explicit SIMD vectors of float32 for numba. LLVM splits them into the CPU's registers.

`+`, `-` and `*` are element-wise, between two vectors or with a scalar on the right.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CACHE_LINE = 16  # floats in a cache line
REGISTER = 16 if "+avx512f" in get_host_cpu_features() else 8  # floats in a vector register
_INT = ir.IntType(32)


class Vector(types.Type):
    """numba's type for `n_lanes` floats in registers."""

    def __init__(self, n_lanes: int) -> None:
        self.n_lanes = n_lanes
        super().__init__(f"Vector{n_lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.n_lanes))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _splat(builder: Any, value: Any, n_lanes: int) -> Any:
    empty = ir.VectorType(value.type, n_lanes)(ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, n_lanes)(None))


def _mask(builder: Any, n_used: Any, n_lanes: int) -> Any:
    numbers = ir.VectorType(_INT, n_lanes)([_INT(lane) for lane in range(n_lanes)])
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(n_used, _INT), n_lanes))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    if isinstance(kind, types.UniTuple):
        # Two matrices of equal width, read as if concatenated along the rows. That costs one
        # more instruction, which selects the base address.
        upper, lower = (
            context.make_array(kind.dtype)(context, builder, part)
            for part in cgutils.unpack_tuple(builder, matrix)
        )
        height, width = cgutils.unpack_tuple(builder, upper.shape)
        if context.enable_boundscheck:
            n_rows = builder.add(height, cgutils.unpack_tuple(builder, lower.shape)[0])
            cgutils.do_boundscheck(context, builder, row, n_rows)
            cgutils.do_boundscheck(context, builder, column, width)
        lower_origin = builder.gep(lower.data, [builder.neg(builder.mul(height, width))])
        origin = builder.select(builder.icmp_signed("<", row, height), upper.data, lower_origin)
        return builder.gep(origin, [builder.add(builder.mul(row, width), column)])
    array = context.make_array(kind)(context, builder, matrix)
    check = context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column], boundscheck=check)


def _vector_pointer(context: Any, builder: Any, kind: Any, arguments: Any) -> Any:
    """Return the pointer for a `load` or `store`, bounds-checking its last lane if enabled."""
    vector, matrix, row, column, n_used = arguments
    if context.enable_boundscheck:
        n_lanes = n_used.type(vector.type.count)
        n_accessed = builder.select(builder.icmp_signed("<", n_used, n_lanes), n_used, n_lanes)
        last_column = builder.sub(builder.add(column, n_accessed), n_used.type(1))
        _address(context, builder, kind, matrix, row, last_column)
    address = _address(context, builder, kind, matrix, row, column)
    return builder.bitcast(address, vector.type.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Any, n_lanes: Any) -> Any:
    """Return a vector of zeros. Other functions take one as `like`, to set their lane count."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Vector(n_lanes.literal_value)(n_lanes), generate


@intrinsic
def load(typing: Any, like: Any, matrix: Any, row: Any, column: Any, n_used: Any) -> Any:
    """Load matrix[row, column : column + n_used], padded with zeros to the lanes of `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        pointer = _vector_pointer(context, builder, matrix, arguments)
        mask = _mask(builder, arguments[4], like.n_lanes)
        name = f"llvm.masked.load.v{like.n_lanes}f32.p0"
        return _call(builder, name, vector, pointer, _INT(4), mask, vector(None))

    return like(like, matrix, types.int64, types.int64, types.int64), generate


@intrinsic
def store(typing: Any, vector: Any, matrix: Any, row: Any, column: Any, n_used: Any) -> Any:
    """Store vector[:n_used] in matrix[row, column : column + n_used]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _vector_pointer(context, builder, matrix, arguments)
        mask = _mask(builder, arguments[4], vector.n_lanes)
        name = f"llvm.masked.store.v{vector.n_lanes}f32.p0"
        is_whole = builder.icmp_signed(">=", arguments[4], arguments[4].type(vector.n_lanes))
        # A masked store takes dozens of cycles on AMD processors without AVX-512.
        with builder.if_else(is_whole) as (full_store, masked_store):
            with full_store:
                builder.store(arguments[0], pointer, align=4)
            with masked_store:
                _call(builder, name, ir.VoidType(), arguments[0], pointer, _INT(4), mask)

    return types.void(vector, matrix, types.int64, types.int64, types.int64), generate


@intrinsic
def add_scaled(typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """Return total + scale · vector, by a fused multiply-add."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scales = _splat(builder, arguments[1], total.n_lanes)
        name = f"llvm.fmuladd.v{total.n_lanes}f32"
        return _call(builder, name, scales.type, scales, arguments[2], arguments[0])

    return total(total, types.float32, vector), generate


@intrinsic
def prefetch(typing: Any, like: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch the cache lines that `load` would read with these arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, matrix, *arguments[1:])
        for lane in range(0, like.n_lanes, CACHE_LINE):
            _prefetch(builder, builder.gep(address, [_INT(lane)]))

    return types.void(like, matrix, types.int64, types.int64), generate


@intrinsic
def prefetch_item(typing: Any, items: Any, position: Any) -> Any:
    """Prefetch items[position]. The position may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(items)(context, builder, arguments[0])
        _prefetch(builder, builder.gep(array.data, [arguments[1]]))

    return types.void(items, types.int64), generate


def _prefetch(builder: Any, address: Any) -> None:
    pointer = builder.bitcast(address, cgutils.voidptr_t)
    read, high_locality, data_cache = _INT(0), _INT(3), _INT(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, high_locality, data_cache)


def _register_operator(python_operator: Any, instruction: str) -> None:
    @type_callable(python_operator)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(python_operator, Vector, Vector)
    @lower_builtin(python_operator, Vector, types.Number)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        vector, other = arguments
        if right != left:
            other = _splat(
                builder, context.cast(builder, other, right, types.float32), left.n_lanes
            )
        return getattr(builder, instruction)(vector, other, flags=("contract",))


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")


@intrinsic
def where_positive(typing: Any, test: Any, if_positive: Any, otherwise: Any) -> Any:
    """Select `if_positive` in the lanes where `test` is positive, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positive = builder.fcmp_ordered(">", arguments[0], arguments[0].type(None))
        return builder.select(positive, *arguments[1:])

    return test(test, if_positive, otherwise), generate


@intrinsic
def tiled(typing: Any, vector: Any, like: Any) -> Any:
    """Repeat the vector to fill the lanes of `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [_INT(lane % vector.n_lanes) for lane in range(like.n_lanes)]
        order = ir.VectorType(_INT, like.n_lanes)(lanes)
        return builder.shuffle_vector(arguments[0], arguments[0], order)

    return like(vector, like), generate


@intrinsic
def reciprocal(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fdiv(_splat(builder, ir.FloatType()(1), vector.n_lanes), arguments[0])

    return vector(vector), generate


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """Compute e^x = 2^n e^r, with |r| ≤ ½ ln 2 and a Taylor series. x is clipped to [−60, 80]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]

        def splat(number: float) -> Any:
            return _splat(builder, ir.FloatType()(number), vector.n_lanes)

        def multiply_add(*terms: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.v{vector.n_lanes}f32", x.type, *terms)

        for comparison, bound in (("<", splat(-60)), (">", splat(80))):  # a NaN stays a NaN
            x = builder.select(builder.fcmp_ordered(comparison, x, bound), bound, x)
        # Adding 1.5 · 2²³ rounds to an integer, and leaves it in the lowest bits.
        shifted = multiply_add(x, splat(1 / math.log(2)), splat(1.5 * 2**23))
        n = builder.fsub(shifted, splat(1.5 * 2**23))
        # ln 2 in two parts, of which the first has so few bits that n times it is exact.
        r = multiply_add(n, splat(355 / 512 - math.log(2)), multiply_add(n, splat(-355 / 512), x))
        series = splat(1 / math.factorial(6))
        for power in reversed(range(6)):
            series = multiply_add(series, r, splat(1 / math.factorial(power)))
        bits = builder.bitcast(shifted, ir.VectorType(_INT, vector.n_lanes))
        biased_exponent = builder.add(bits, _splat(builder, _INT(127), vector.n_lanes))
        scale = builder.shl(biased_exponent, _splat(builder, _INT(23), vector.n_lanes))
        return builder.fmul(series, builder.bitcast(scale, x.type))

    return vector(vector), generate


@intrinsic
def uniforms(typing: Any, like: Any, bits: Any, period: Any) -> Any:
    """Hash `bits` to uniform floats in (0, 1] that repeat every `period` (a power of two) lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def splat(number: Any) -> Any:
            return _splat(builder, number, like.n_lanes)

        seed, size = (builder.trunc(argument, _INT) for argument in arguments[1:])
        lanes = ir.VectorType(_INT, like.n_lanes)([_INT(lane) for lane in range(like.n_lanes)])
        items = builder.and_(lanes, splat(builder.sub(size, _INT(1))))
        z = builder.add(splat(seed), builder.mul(items, splat(_INT(0x9E3779B9))))
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # MurmurHash3's finaliser
            z = builder.xor(z, builder.lshr(z, splat(_INT(shift))))
            z = builder.mul(z, splat(_INT(factor)))
        counts = builder.add(builder.lshr(z, splat(_INT(8))), splat(_INT(1)))
        floats = builder.sitofp(counts, arguments[0].type)
        return builder.fmul(floats, splat(ir.FloatType()(2**-24)))

    return like(like, types.uint64, types.int64), generate
