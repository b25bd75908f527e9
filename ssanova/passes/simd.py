"""Arithmetic on four adjacent numbers, as single vector instructions, which numba would not find itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

Four = Any
_VECTOR = ir.VectorType(ir.DoubleType(), 4)


class _FourType(types.Type):
    pass


_FOUR = _FourType("Four")
register_model(_FourType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _vector(builder: Any, numbers: Any) -> Any:
    """A four from a four, from a tuple, or from one number that fills it."""
    if numbers.type == _VECTOR:
        return numbers
    vector = ir.Constant(_VECTOR, None)
    for position in range(4):
        number = numbers if numbers.type == ir.DoubleType() else builder.extract_value(numbers, position)
        vector = builder.insert_element(vector, number, ir.IntType(32)(position))
    return vector


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """array.flat[at:at + 4], unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _FOUR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, at: Any, four: Any) -> Any:
    """array.flat[at:at + 4] = four, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            _vector(builder, arguments[2]), _address(context, builder, signature, arguments), align=8
        )

    return types.void(array, types.intp, four), generate


@intrinsic
def add_product(_: Any, total: Any, first: Any, second: Any) -> Any:
    """total + first·second, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, first, second = (_vector(builder, argument) for argument in arguments)
        return builder.fadd(total, builder.fmul(first, second, flags=["fast"]), flags=["fast"])

    return _FOUR(total, first, second), generate


@intrinsic
def lanes(_: Any, four: Any) -> Any:
    """The four numbers as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = [builder.extract_element(arguments[0], ir.IntType(32)(position)) for position in range(4)]
        return context.make_tuple(builder, signature.return_type, numbers)

    return types.UniTuple(types.float64, 4)(four), generate
