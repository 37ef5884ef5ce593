"""Fuzzy numbers in the paper's form (d, f, g): a peak and two spreads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from ..checks import Floats, Integers, brief, instance_of, real_array, require_memory, unit_interval
from ..labels import LabelledArray, Labels, labels_of
from ..operations import spell
from .shapes import (
    CHECKED_LEVELS,
    Applied,
    Difference,
    Gathered,
    General,
    Index,
    Shape,
    Spread,
    Trapezoid,
)

# An array, or a NumPy float where the shape is (). Naming the float would forbid all indexing.
Values: TypeAlias = Floats | Any


class FuzzyNumber(NDArrayOperatorsMixin, LabelledArray):
    """An array of fuzzy numbers whose r-cut is [center - left_spread(r), center + right_spread(r)].

    The spreads are functions of one level r in [0, 1]. They are never negative and never grow.
    Arithmetic and NumPy's elementary functions give each operation's exact range over the cuts.

    >>> x = ff.FuzzyNumber(2.0, lambda r: 1 - r, lambda r: 1 - r**2)
    >>> [float(end) for end in (-2 * x).cut(0.5)]
    [-5.5, -3.0]
    """

    def __init__(self, center: ArrayLike, left_spread: Spread, right_spread: Spread) -> None:
        for name, spread in (("left_spread", left_spread), ("right_spread", right_spread)):
            instance_of(name, spread, Callable, "a function of r, such as lambda r: 0.1 * (1 - r)")
        self._shape: Shape = General(real_array("center", center), left_spread, right_spread)
        self._shape.spreads(CHECKED_LEVELS)
        self._labels = labels_of(center)

    @property
    def labels(self) -> Labels:
        """For each of the last axes, the names that pandas or xarray gave it, or None."""
        return self._labels

    @property
    def center(self) -> Values:
        """The peak d."""
        center = self._shape.center.view()
        center.flags.writeable = False
        return center[()]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape.center.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _spreads(self, r: ArrayLike) -> tuple[Floats, Floats]:
        levels = unit_interval("r", r, keep_tiny=True)  # A Gaussian's cut at 1e-20 is bounded.
        require_memory(48 * levels.size * self._shape.center.size, "the cuts", "Ask for fewer r.")
        f, g = self._shape.spreads(levels.ravel())
        return f.reshape(self.shape + levels.shape), g.reshape(self.shape + levels.shape)

    def left_spread(self, r: ArrayLike) -> Values:
        """f(r), shaped `shape + np.shape(r)`."""
        return self._spreads(r)[0][()]

    def right_spread(self, r: ArrayLike) -> Values:
        """g(r), shaped `shape + np.shape(r)`."""
        return self._spreads(r)[1][()]

    def cut(self, r: ArrayLike) -> tuple[Values, Values]:
        """The r-cut's ends (lower, upper), each shaped `shape + np.shape(r)`."""
        f, g = self._spreads(r)
        center = self._shape.center.reshape(self.shape + (1,) * np.ndim(r))
        return center - f, center + g

    def membership(self, value: ArrayLike) -> Values:
        """The highest level whose cut holds the value; 0 outside them all.

        `value` broadcasts against this number's shape.
        """
        values = real_array("value", value, allow_inf=True)
        _common_shape("value", values.shape, self.shape)
        return self._shape.membership(values)[()]

    def h_difference(self, other: FuzzyNumber | ArrayLike) -> FuzzyNumber:
        """The Hukuhara difference: the c with other + c = self, or else a ValueError."""
        subtrahend = as_fuzzy("other", other)
        _common_shape("other", subtrahend.shape, self.shape, levels=len(CHECKED_LEVELS))
        return from_shape(Difference(self._shape, subtrahend._shape))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> FuzzyNumber:
        if (ufunc, method) == (np.add, "reduce") and self.ndim == 1 and len(self):
            return sum(self[1:], self[0])
        # A traced array knows better what to say of a fuzzy number inside `rhs`.
        if method != "__call__" or options or any(hasattr(x, "lift") for x in inputs):
            return cast(FuzzyNumber, NotImplemented)
        if ufunc is np.matmul:
            return _matrix_product(*(as_fuzzy("the other operand", x) for x in inputs))
        if ufunc is np.multiply and inputs[0] is inputs[1]:
            return applied("square", self)
        result: object = spell(ufunc, inputs, applied)
        if not isinstance(result, FuzzyNumber):
            raise TypeError(
                f"fuzzy numbers have no {ufunc.__name__}; use it on their center or cut"
            )
        return result

    if TYPE_CHECKING:  # The mixin's operators all return Any.

        def __add__(self, other: FuzzyNumber | ArrayLike) -> FuzzyNumber: ...
        def __neg__(self) -> FuzzyNumber: ...

        __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __rmatmul__ = __add__
        __pos__ = __abs__ = __neg__

    # Numbers are immutable, so `a += b` makes a new one. Equality is identity.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __ipow__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__pow__
    __itruediv__, __imod__ = NDArrayOperatorsMixin.__truediv__, NDArrayOperatorsMixin.__mod__
    __ifloordiv__ = NDArrayOperatorsMixin.__floordiv__
    __imatmul__ = NDArrayOperatorsMixin.__matmul__
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def _positions(self) -> Integers:
        return np.arange(self._shape.center.size).reshape(self.shape)

    def __getitem__(self, index: Index) -> FuzzyNumber:
        return from_shape(self._shape.select(index))

    def reshape(self, *shape: int | Sequence[int]) -> FuzzyNumber:
        return gather([self], self._positions().reshape(np.ravel(np.array(shape)).tolist()))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single fuzzy number has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a fuzzy number is neither true nor false; compare its cut or its center")

    def __iter__(self) -> Iterator[FuzzyNumber]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        parts = zip(
            ("lower", "center", "upper"), (self.cut(0)[0], self.center, self.cut(0)[1]), strict=True
        )
        shown = (
            f"{name}={np.array2string(np.asarray(x), precision=6, separator=', ', threshold=12)}"
            for name, x in parts
        )
        return f"FuzzyNumber({', '.join(' '.join(part.split()) for part in shown)})"


def triangular(left: ArrayLike, peak: ArrayLike, right: ArrayLike) -> FuzzyNumber:
    """The fuzzy number that rises from `left` to `peak` and falls to `right`. Arrays broadcast.

    >>> ff.triangular(0.1, 0.5, 0.9)
    FuzzyNumber(lower=0.1, center=0.5, upper=0.9)
    """
    (a, d, b), labels = _ascending(left=left, peak=peak, right=right)
    return from_shape(Trapezoid(d, np.array([d - a, b - d]), np.zeros((2, *d.shape))), labels)


def trapezoidal(
    left: ArrayLike, core_left: ArrayLike, core_right: ArrayLike, right: ArrayLike
) -> FuzzyNumber:
    """The fuzzy number that is 1 on its core and falls to 0 at `left` and `right`.

    Its centre is the middle of the core.
    """
    (a, p, q, b), labels = _ascending(
        left=left, core_left=core_left, core_right=core_right, right=right
    )
    d = np.asarray(p + (q - p) / 2)
    return from_shape(Trapezoid(d, np.array([p - a, b - q]), np.array([d - p, q - d])), labels)


def _ascending(**named: ArrayLike) -> tuple[list[Floats], Labels]:
    """The corners, broadcast together, and the labels that they came with."""
    labels = _common_labels({name: labels_of(value) for name, value in named.items()})
    arrays = [real_array(name, value) for name, value in named.items()]
    shape = _common_shape(", ".join(named), *(array.shape for array in arrays))
    corners = np.array([np.broadcast_to(array, shape) for array in arrays])
    with np.errstate(over="ignore"):
        wrong = (corners[1:] < corners[:-1]).any(axis=0) | np.isinf(corners[-1] - corners[0])
    if wrong.any():
        got = corners[:, wrong][:, 0].tolist()
        raise ValueError(f"a fuzzy number needs {' <= '.join(named)} and a finite width; got {got}")
    return [corners[i, ...] for i in range(len(corners))], labels


def _common_labels(named: dict[str, Labels]) -> Labels:
    """Arrays are paired by position, so any labels that they have must agree."""
    labels = max(named.values(), key=lambda own: (len(own), any(own)))
    for name, own in named.items():
        if any(x and y and x != y for x, y in zip(own[::-1], labels[::-1], strict=False)):
            raise ValueError(
                f"{name} must have the others' labels, in their order: {brief(labels)}"
            )
    return labels


def _common_shape(name: str, *shapes: tuple[int, ...], levels: int = 1) -> tuple[int, ...]:
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"{name}: the shapes {shapes} do not broadcast together") from None
    require_memory(64 * levels * np.prod(shape, dtype=float), name, "Pass smaller arrays.")
    return shape


def applied(name: str, *operands: object) -> FuzzyNumber:
    numbers = [as_fuzzy("the other operand", x) for x in operands]
    own = [x.labels or labels_of(given) for x, given in zip(numbers, operands, strict=True)]
    labels = _common_labels({f"operand {i + 1}": x for i, x in enumerate(own)})
    shapes = [x._shape for x in numbers]
    _common_shape("the operands", *(shape.center.shape for shape in shapes))
    return from_shape(Applied(name, *shapes), labels)


def _matrix_product(a: FuzzyNumber, b: FuzzyNumber) -> FuzzyNumber:
    if not (a.ndim and b.ndim in (1, 2) and a.shape[-1] == b.shape[0]):
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit a matrix product")
    left = a if b.ndim == 1 else a[..., None, :]
    first, *rest = (left[..., j] * b[j] for j in range(len(b)))
    return sum(rest, first)


def shape_of(number: FuzzyNumber) -> Shape:
    """The expression behind a number, whose methods skip the checks of a user's arguments."""
    return number._shape


def from_shape(shape: Shape, labels: Labels = ()) -> FuzzyNumber:
    number = FuzzyNumber.__new__(FuzzyNumber)
    number._shape, number._labels = shape, labels
    return number


def gather(parts: Sequence[FuzzyNumber], positions: Integers) -> FuzzyNumber:
    """Elements of the parts, laid flat end to end, picked by an integer array."""
    return from_shape(Gathered.of([part._shape for part in parts], np.asarray(positions)))


def holds_fuzzy(value: object) -> bool:
    if isinstance(value, FuzzyNumber):
        return True
    if isinstance(value, list | tuple):
        kinds = set(map(type, value))  # Quick on long lists of plain numbers.
        return not kinds <= {float, int} and any(map(holds_fuzzy, value))
    is_boxed = getattr(value, "dtype", None) == np.dtype(object)
    return is_boxed and any(isinstance(x, FuzzyNumber) for x in np.asarray(value).flat)


def as_fuzzy(name: str, value: object) -> FuzzyNumber:
    """A fuzzy number from one, from crisp numbers, or from nested lists that mix the two."""
    if isinstance(value, FuzzyNumber):
        return value
    if not (holds_fuzzy(value) and isinstance(value, Iterable)):
        center = real_array(name, value)
        none = np.broadcast_to(0.0, (2, *center.shape))
        return from_shape(Trapezoid(center, none, none))
    parts = [as_fuzzy(name, item) for item in value]
    if len({part.shape for part in parts}) > 1:
        shapes = brief([part.shape for part in parts])
        raise ValueError(f"the items of {name} must have one shape; got {shapes}")
    shape = (len(parts), *parts[0].shape)
    return gather(parts, np.arange(len(parts) * parts[0]._shape.center.size).reshape(shape))
