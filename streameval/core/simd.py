"""Explicit vectors for kernels. LLVM splits them into whatever registers the CPU has.

Each operation has one defined rounding, so results do not depend on the CPU. Arrays are addressed
by flat position, without bounds checks.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
ROW = 16
"""Factor rows are padded to a multiple of this many floats."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element}x{count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _operation(returns: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """An intrinsic from `build(builder, *values)`, which gets each array as a pointer to its data."""

    def declare(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True
                )
            ]
            result = build(builder, *values)
            return context.get_dummy_value() if result is None else result

        def typed(_: Any, *kinds: Any) -> Any:
            return returns(*kinds)(types.StarArgTuple.from_types(kinds)), generate

        typed.__name__ = build.__name__
        return intrinsic(typed)

    return declare


def _pointer(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, order: Iterable[int]) -> Any:
    picks = list(order)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _splat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _I32(0))
    return _shuffle(builder, first, first, [0] * count)


def _bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), _I64)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def zeros(count: int) -> Any:
    """A function that gives a vector of `count` zeros. Other operations take it as `like`, for its length."""
    return intrinsic(
        lambda _: (
            Vector(types.float32, count)(),
            lambda *_: ir.Constant(ir.VectorType(ir.FloatType(), count), None),
        )
    )


zero_row = zeros(ROW)


@_operation(lambda like, array, at: Vector(array.dtype, like.count))
def load(builder: Any, like: Any, data: Any, at: Any) -> Any:
    return builder.load(
        _pointer(builder, data, at, ir.VectorType(data.type.pointee, like.type.count)), align=1
    )


@_operation(lambda *_: types.void)
def store(builder: Any, data: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _pointer(builder, data, at, vector.type), align=1)


@_operation(lambda like, value: Vector(value, like.count))
def splat(builder: Any, like: Any, value: Any) -> Any:
    return _splat(builder, value, like.type.count)


@_operation(lambda like, array, at: Vector(array.dtype, like.count))
def broadcast(builder: Any, like: Any, data: Any, at: Any) -> Any:
    return _splat(builder, builder.load(builder.gep(data, [at])), like.type.count)


@_operation(lambda *_: types.void)
def prefetch(builder: Any, data: Any, at: Any) -> None:
    address = _pointer(builder, data, at, ir.IntType(8))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))


@_operation(lambda x, y, z: x)
def fma(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z in float32, rounded once."""
    suffix = f"v{x.type.count}f32" if isinstance(x.type, ir.VectorType) else "f32"
    return _call(builder, f"llvm.fma.{suffix}", x.type, x, y, z)


@_operation(lambda x, y: x)
def multiply(builder: Any, x: Any, y: Any) -> Any:
    return builder.fmul(x, y)


@_operation(lambda integers: Vector(types.float32, integers.count))
def to_floats(builder: Any, integers: Any) -> Any:
    return builder.sitofp(integers, ir.VectorType(ir.FloatType(), integers.type.count))


@_operation(lambda x, y: x)
def maximum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


def _folded(builder: Any, vector: Any, count: int) -> Any:
    while (half := vector.type.count // 2) >= count:
        vector = builder.fadd(*(_shuffle(builder, vector, vector, range(at, at + half)) for at in (0, half)))
    return vector


@_operation(lambda vector: vector.element)
def total(builder: Any, vector: Any) -> Any:
    return builder.extract_element(_folded(builder, vector, 1), _I32(0))


@_operation(lambda a, b, c, d: Vector(a.element, 4))
def totals(builder: Any, *vectors: Any) -> Any:
    """The sums of four vectors, side by side."""

    def paired(left: Any, right: Any) -> Any:
        return builder.fadd(*(_shuffle(builder, left, right, range(at, 8, 2)) for at in (0, 1)))

    a, b, c, d = (_folded(builder, vector, 4) for vector in vectors)
    return paired(paired(a, b), paired(c, d))


@_operation(lambda scores, word: scores)
def hide(builder: Any, scores: Any, word: Any) -> Any:
    """Lane e becomes minus infinity if bit e of `word` is set."""
    count = scores.type.count
    hidden = builder.bitcast(builder.trunc(word, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))
    return builder.select(hidden, _splat(builder, ir.FloatType()(float("-inf")), count), scores)


@_operation(lambda scores, word, bits: scores)
def hide_by(builder: Any, scores: Any, word: Any, bits: Any) -> Any:
    """Lane e becomes minus infinity if `word` has a bit of `bits[e]`."""
    count = scores.type.count
    common = builder.and_(_splat(builder, word, count), bits)
    hidden = builder.icmp_unsigned("!=", common, _splat(builder, _I64(0), count))
    return builder.select(hidden, _splat(builder, ir.FloatType()(float("-inf")), count), scores)


def _counter(comparison: str) -> Any:
    def count(builder: Any, counts: Any, x: Any, y: Any) -> Any:
        more = builder.add(counts, _splat(builder, _I32(1), counts.type.count))
        return builder.select(builder.fcmp_ordered(comparison, x, y), more, counts)

    return _operation(lambda counts, x, y: counts)(count)


count_above, count_at_least = _counter(">"), _counter(">=")


@_operation(lambda *_: types.uint64)
def at_least(builder: Any, x: Any, y: Any) -> Any:
    """A bit for each lane where x >= y."""
    return _bits(builder, builder.fcmp_ordered(">=", x, y))


@_operation(lambda *_: types.uint64)
def equal(builder: Any, x: Any, y: Any) -> Any:
    """A bit for each lane where two integer vectors agree."""
    return _bits(builder, builder.icmp_signed("==", x, y))


@_operation(lambda bits: types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(lambda *_: types.int64)
def insert_key(builder: Any, data: Any, at: Any, key: Any, before: Any) -> Any:
    """Insert `key` into ROW falling keys without a branch. `before` is the key that stood before them.

    Returns the last of them as it was, which is the next row's `before`.
    """
    pointer = _pointer(builder, data, at, ir.VectorType(_I64, ROW))
    old, new = builder.load(pointer, align=1), _splat(builder, key, ROW)
    shifted = _shuffle(builder, old, _splat(builder, before, ROW), [ROW, *range(ROW - 1)])
    lower = builder.select(builder.icmp_signed("<", shifted, new), shifted, new)
    builder.store(builder.select(builder.icmp_signed(">", old, lower), old, lower), pointer, align=1)
    return builder.extract_element(old, _I32(ROW - 1))


@_operation(lambda value: types.int32)
def float_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, _I32)


@_operation(lambda bits: types.float32)
def bits_float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, ir.FloatType())


@_operation(lambda *_: types.uint64)
def load_word(builder: Any, data: Any, at: Any) -> Any:
    """Eight bytes of a byte array, as one number."""
    return builder.load(_pointer(builder, data, at, _I64), align=1)


@_operation(lambda clock: types.int64)
def read_clock(builder: Any, clock: Any) -> Any:
    """The nanoseconds on one of the system's clocks, such as `time.CLOCK_MONOTONIC`."""
    moment = cgutils.alloca_once(builder, ir.ArrayType(_I64, 2))
    _call(builder, "clock_gettime", _I32, builder.trunc(clock, _I32), moment)
    seconds, rest = cgutils.unpack_tuple(builder, builder.load(moment), 2)
    return builder.add(builder.mul(seconds, _I64(10**9)), rest)
