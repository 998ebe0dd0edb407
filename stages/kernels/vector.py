"""The two inner loops of aggregation, on explicit SIMD vectors.

A plain loop adds every neighbour into memory. These keep up to 64 columns of a row in registers
for all of its neighbours. LLVM cuts the vectors to the registers that the CPU has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from graphmill.kernels.jit import inlined

LINE = 16  # floats in a cache line
LOOKAHEAD = 16  # entries between asking for a row and using it
_INT = ir.IntType(32)


class Vector(types.Type):
    """numba's type for `lanes` floats in registers."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, lanes)(None))


def _mask(builder: Any, used: Any, lanes: int) -> Any:
    numbers = ir.VectorType(_INT, lanes)([_INT(lane) for lane in range(lanes)])
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(used, _INT), lanes))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    if isinstance(kind, types.UniTuple):
        # Two matrices of one width, the second below the first. Choosing between two origins is
        # the one instruction that this adds to an address.
        upper, lower = (
            context.make_array(kind.dtype)(context, builder, part)
            for part in cgutils.unpack_tuple(builder, matrix)
        )
        height, width = cgutils.unpack_tuple(builder, upper.shape)
        lower_origin = builder.gep(lower.data, [builder.neg(builder.mul(height, width))])
        origin = builder.select(builder.icmp_signed("<", row, height), upper.data, lower_origin)
        return builder.gep(origin, [builder.add(builder.mul(row, width), column)])
    array = context.make_array(kind)(context, builder, matrix)
    checked = context.enable_boundscheck
    return cgutils.get_item_pointer(
        context, builder, kind, array, [row, column], boundscheck=checked
    )


@intrinsic(prefer_literal=True)
def _zeros(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Vector(lanes.literal_value)(lanes), generate


@intrinsic
def _load(typing: Any, like: Any, matrix: Any, row: Any, column: Any, used: Any) -> Any:
    """matrix[row, column : column + used], padded with zeros to the lanes of `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        address = _address(context, builder, matrix, *arguments[1:4])
        pointer = builder.bitcast(address, vector.as_pointer())
        mask = _mask(builder, arguments[4], like.lanes)
        name = f"llvm.masked.load.v{like.lanes}f32.p0"
        return _call(builder, name, vector, pointer, _INT(4), mask, vector(None))

    return like(like, matrix, types.int64, types.int64, types.int64), generate


@intrinsic
def _store(typing: Any, vector: Any, matrix: Any, row: Any, column: Any, used: Any) -> Any:
    """matrix[row, column : column + used] = vector[:used]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, matrix, *arguments[1:4])
        pointer = builder.bitcast(address, arguments[0].type.as_pointer())
        mask = _mask(builder, arguments[4], vector.lanes)
        name = f"llvm.masked.store.v{vector.lanes}f32.p0"
        _call(builder, name, ir.VoidType(), arguments[0], pointer, _INT(4), mask)

    return types.void(vector, matrix, types.int64, types.int64, types.int64), generate


@intrinsic
def _add_scaled(typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """total + scale · vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scales = _splat(builder, arguments[1], total.lanes)
        name = f"llvm.fmuladd.v{total.lanes}f32"
        return _call(builder, name, scales.type, scales, arguments[2], arguments[0])

    return total(total, types.float32, vector), generate


@intrinsic
def _prefetch(typing: Any, like: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask the cache for what `_load` with these arguments will read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, matrix, *arguments[1:])
        for lane in range(0, like.lanes, LINE):
            line = builder.bitcast(builder.gep(address, [_INT(lane)]), cgutils.voidptr_t)
            read, keep, data = _INT(0), _INT(3), _INT(1)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, keep, data)

    return types.void(like, matrix, types.int64, types.int64), generate


@inlined
def _gather_panel(
    total: Any, used: int, column: int, sources: Any, weights: Any, x: Any, out: Any, row: int
) -> int:
    last = len(sources) - 1
    for entry in range(len(weights)):
        _prefetch(total, x, sources[np.uint64(min(entry + LOOKAHEAD, last))], column)
        total = _add_scaled(total, weights[entry], _load(total, x, sources[entry], column, used))
    _store(total, out, row, column, used)
    return column + used


@inlined
def gather_row(
    sources: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray | tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
    row: int,
    start: int,
    stop: int,
) -> None:
    """out[row, start:stop] = Σ_e weights[e] · x[sources[e], start:stop].

    `sources` may run on past `weights`. The rest is used only to prefetch for the next rows.
    `x` may be a pair of matrices, which count as one stacked on the other.
    """
    column = start
    while stop - column >= 64:
        column = _gather_panel(_zeros(64), 64, column, sources, weights, x, out, row)
    if stop - column >= 32:
        column = _gather_panel(_zeros(32), 32, column, sources, weights, x, out, row)
    if stop - column >= 16:
        column = _gather_panel(_zeros(16), 16, column, sources, weights, x, out, row)
    if stop > column:
        _gather_panel(_zeros(16), stop - column, column, sources, weights, x, out, row)


@inlined
def _scatter_panel(
    like: Any, used: int, column: int, targets: Any, weights: Any, x: Any, out: Any, row: int
) -> int:
    vector = _load(like, x, row, column, used)
    for entry in range(len(weights)):
        total = _add_scaled(_load(like, out, targets[entry], column, used), weights[entry], vector)
        _store(total, out, targets[entry], column, used)
    return column + used


@inlined
def scatter_row(
    targets: np.ndarray, weights: np.ndarray, x: np.ndarray, out: np.ndarray, row: int
) -> None:
    """out[targets[e]] += weights[e] · x[row] for every e."""
    column, stop = np.int64(0), x.shape[1]
    while stop - column >= 64:
        column = _scatter_panel(_zeros(64), 64, column, targets, weights, x, out, row)
    while stop - column >= 16:
        column = _scatter_panel(_zeros(16), 16, column, targets, weights, x, out, row)
    if stop > column:
        _scatter_panel(_zeros(16), stop - column, column, targets, weights, x, out, row)
