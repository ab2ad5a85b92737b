"""SIMD vectors for numba's loops, which stay in the processor's registers.

numba alone would load and store an array for every sum, and take twice as long. LLVM lowers these
vectors to the instructions of the host processor. Indices are flat, and bounds are not checked.

numba's cache does not detect edits to this file: after one, touch the files that import it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument.


class SimdVector(types.Type):
    """The numba type of a vector of `count` values of `dtype`."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"SimdVector({dtype}, {count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    """Maps `SimdVector` to LLVM's vector type."""

    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        vector = ir.VectorType(element, vector_type.count)
        super().__init__(manager, vector_type, vector)  # type: ignore[no-untyped-call]


def _emit_address(
    context: Any, builder: Any, signature: Any, values: Any, vector_type: SimdVector
) -> Any:
    """Emit a pointer to a vector at flat index `values[1]` of the array `values[0]`."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(
        builder.gep(data, [values[1]]), context.get_value_type(vector_type).as_pointer()
    )


@intrinsic(prefer_literal=True)
def load_vector(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Load `count` values from flat `index` of `array` as a vector.

    `count` must be a constant power of two: LLVM would split other lengths.
    """
    vector_type = SimdVector(array.dtype, count.literal_value)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _emit_address(context, builder, signature, values, vector_type), align=1
        )

    return vector_type(array, types.intp, count), emit_code


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` at flat `index` of `array`."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _emit_address(context, builder, signature, values, vector), align=1
        )

    return types.void(array, types.intp, vector), emit_code


def _define_operator(operation: Any, instruction: str) -> None:
    """Overload `operation` with the LLVM `instruction`. The second operand may be a scalar."""

    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first, second = values
            if right != left:
                second = builder.insert_element(first.type(None), second, ir.IntType(32)(0))
                lane_0 = ir.VectorType(ir.IntType(32), left.count)(None)
                second = builder.shuffle_vector(second, second, lane_0)
            return getattr(builder, instruction)(first, second, flags=["contract"])

        return left(left, right), emit_code

    @overload(operation)
    def select_overload(left, right):  # type: ignore[no-untyped-def]  # Matches the lambda.
        is_supported = isinstance(left, SimdVector) and right in (left, left.dtype)
        return (lambda left, right: apply_instruction(left, right)) if is_supported else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
