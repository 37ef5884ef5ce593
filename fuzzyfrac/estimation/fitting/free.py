"""What a fit may change, from the user's `free` and `bounds`."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Self

import numpy as np

from ...checks import Floats, Integers, brief, instance_of, one_of, real_array
from ...models.definition import Definition
from ...models.model import Model, definition_of
from ...program.evaluation import parameters_behind
from ...program.parameters import RATE
from ..unknowns import LEAST_ORDER, Unknowns

MAX_UNKNOWNS = 1000
MAX_WITH_EACH = 3000
BY_PLACE = ("firsts", "lowest", "highest", "is_order", "is_start", "has_unit", "is_own")


class Free(Unknowns):
    """Unknowns with names, by which each experiment's own copy of the model finds them.

    Attributes:
        each: The names that get a value for each experiment. Here they still have one place.
        is_own: Whether a place has such a name.
        guesses: A row for each experiment. `guess` is their median.
        held: The values of the names that a `part` leaves out.
    """

    def __init__(
        self,
        model: Model,
        names: list[str],
        each: list[str],
        runs: Mapping[Hashable, tuple[Model, Floats]],
    ) -> None:
        """`runs` has each experiment's copy of the model, and its start."""
        inputs, self.names, self.each = definition_of(model).inputs, tuple(names), tuple(each)
        self.labels, starts = tuple(runs), [start for _, start in runs.values()]
        self.is_own = np.array([name in each for name in names])
        self.held: dict[str, float] = {}
        selection = inputs.named(names)
        if len(selection.firsts) < len(names):
            raise ValueError(
                "free has 'order' and every state's own order too. Drop one of the two."
            )
        for name, state in inputs.table.names.starts.items():
            is_shared = name in names and name not in each
            if is_shared and len(values := {float(x[state]) for x in starts}) > 1:
                raise ValueError(
                    f"{name} is one start for all experiments, but their initial values are "
                    f"{brief(sorted(values))}. Give them the same first guess, or name it in each."
                )
        centers = np.concatenate([inputs.table.centers, starts[0]])
        guesses = [self._guess_in(*run) for run in runs.values()] if each else []
        if each:
            places = selection.places(len(inputs))
            is_own = (places >= 0) & self.is_own[places]
            centers[is_own] = np.median(guesses, axis=0)[places[is_own]]
        super().__init__(model, selection, centers)
        self.guesses = np.where(self.is_own, guesses or [self.guess], self.guess)
        for own, _ in runs.values() if "order" in inputs.computed else ():
            self._keep_orders_in_range(own)
        is_computed = np.isin(self.firsts, inputs.behind_lags) & ~inputs.are_lags(self.firsts)
        if is_computed.any() and definition_of(model).engine.lacks("moving switches"):
            raise ValueError(
                f"free has {names[is_computed.argmax()]}, from which a lag is computed, but a "
                "System's lag must stay a multiple of dt. Make the lag itself one of params."
            )

    def _guess_in(self, model: Model, start: Floats) -> Floats:
        places = self.places_in(model)
        values = np.concatenate([definition_of(model).table.centers, start])[places >= 0]
        return np.bincount(places[places >= 0], values) / np.bincount(places[places >= 0])

    def _keep_orders_in_range(self, model: Model) -> None:
        """A value from which an order is computed, with no other free one, gets limits from it."""
        definition, places = definition_of(model), self.places_in(model)
        for state, order in enumerate(definition.equation.orders):
            behind = [i for i in parameters_behind(definition.equation, [order]) if places[i] >= 0]
            if len(behind) == 1:
                i = places[behind[0]]
                low, high = (
                    _limit(definition, state, behind[0], self.guess[i], x) for x in (-1, 1)
                )
                self.lowest[i] = self.limits[0][i] = max(self.lowest[i], low)
                self.highest[i] = self.limits[1][i] = min(self.highest[i], high)

    def places_in(self, model: Model) -> Integers:
        """For each input of a copy of the model, which may have gained some, its place or -1.

        The names that are held have the places after the others'.
        """
        inputs = definition_of(model).inputs
        return inputs.named([*self.names, *self.held]).places(len(inputs))

    def _picked(self, places: Integers, guess: Floats) -> Self:
        other = copy.copy(self)
        vars(other).update({x: getattr(self, x)[places] for x in BY_PLACE})
        other.names, other.guess = tuple(self.names[i] for i in places), other.clipped(guess)
        other.is_scale, other.scale = other.has_unit & (other.guess != 0), abs(other.guess)
        other.limits = self.limits[0][places], self.limits[1][places]
        return other

    def part(self, places: Integers, guess: Floats) -> Self:
        """With only these places free, and the others held at their `guess`."""
        other = self._picked(places, guess[places])
        other.held = {x: guess[i] for i, x in enumerate(self.names) if i not in places}
        return other

    def for_each(self) -> tuple[Self, Integers]:
        """With a place for each experiment's own values; and each experiment's places."""
        counts = np.where(self.is_own, len(self.labels), 1)
        places = counts.cumsum() - counts + np.outer(range(len(self.labels)), self.is_own)
        guess = np.empty(counts.sum())
        guess[places] = self.guesses
        other = self._picked(np.repeat(range(len(self)), counts), guess)
        other.names = tuple(
            label
            for name in self.names
            for label in ([f"{name}[{x}]" for x in self.labels] if name in self.each else [name])
        )
        return other, places

    def keep_within(self, bounds: Mapping[str, list[float | None]]) -> None:
        """None leaves a side as it is. No bound goes beyond what the model takes."""
        for name, (low, high) in bounds.items():
            i = self.names.index(name)
            low = self.lowest[i] if low is None else max(low, self.limits[0][i])
            high = self.highest[i] if high is None else min(high, self.limits[1][i])
            guesses = self.guesses[:, i]
            guess = guesses[np.maximum(low - guesses, guesses - high).argmax()]
            if not (low <= guess <= high and low < high):
                raise ValueError(
                    f"bounds keep {name} between {low:g} and {high:g}, which must be a range that "
                    f"holds its first guess, {guess:g}. Change the bounds or the guess."
                )
            self.lowest[i], self.highest[i] = low, high


def _limit(model: Definition, state: int, index: int, guess: float, sign: int) -> float:
    """How far a parameter can move from its guess before a state's order leaves its range."""
    allowed = model.table.names.order_range
    values = guess + sign * (abs(guess) or 1.0) * np.append(0, np.geomspace(1e-9, 1e9, 1000))
    for _ in range(4):  # Each pass narrows the crossing a thousand times.
        with np.errstate(all="ignore"):
            orders = model.inputs.orders_at({index: values})[:, state]
        least = 0 if allowed.has_zero else min(LEAST_ORDER, orders[0])
        if not (outside := ((orders >= least) & (orders <= allowed.highest)).argmin()):
            return sign * np.inf
        values = np.linspace(values[outside - 1], values[outside], 1000)
    return float(values[0])


def read_free(
    model: Model, free: object, each: object, experiments: int
) -> tuple[list[str], list[str]]:
    """All the names to fit, and those of them that get a value for each experiment."""
    shared, own = _read_names(model, "free", free), _read_names(model, "each", each)
    names = list(dict.fromkeys(shared + own))
    if not 0 < len(names) <= MAX_UNKNOWNS:
        raise ValueError(f"free must name 1 to {MAX_UNKNOWNS:,} values; got {len(names):,}")
    if (count := len(names) + len(own) * (experiments - 1)) > MAX_WITH_EACH:
        raise ValueError(
            f"each makes {count:,} values to fit for {experiments:,} experiments, but the most is "
            f"{MAX_WITH_EACH:,}. Fit the experiments in batches."
        )
    return names, own


def _read_names(model: Model, argument: str, names: object) -> list[str]:
    """With a group such as `weights` spelt out."""
    given = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    table = definition_of(model).table.names
    groups = [name for name, span in table.groups.items() if span]
    choices = dict.fromkeys([*groups, *table.index_of, *table.starts, *_rates(model)])
    found = []
    for name in () if names is None else given:
        if isinstance(name, str) and name in definition_of(model).inputs.computed:
            definition_of(model).inputs.indices(name, f"a name in {argument}")  # That says why not.
        name = one_of(f"a name in {argument}", name, choices)
        is_group = name in groups and name != "order"
        # A dict such as `params` serves by its keys. One of ranges, as for `optimize`, must not.
        if isinstance(names, Mapping) and np.shape(names[name]) not in ((), table.shapes.get(name)):
            raise ValueError(f"{argument} takes only names. Pass the range of {name!r} in bounds.")
        found += _entries(model, name) if is_group else [name]
    if twice := [name for name, count in Counter(found).items() if count > 1]:
        raise ValueError(f"{argument} names {twice[0]!r} twice")
    return found


def _rates(model: Model) -> list[str]:
    """These are parameters only once they are given."""
    names = definition_of(model).table.names
    has_them = names.orders and names.order_range.highest > 1
    has_them = has_them and model.operator != "riemann-liouville"
    return [f"{RATE}_{state}" for state in names.ordered] if has_them else []


def read_bounds(model: Model, names: list[str], bounds: object) -> dict[str, list[float | None]]:
    instance_of("bounds", bounds, Mapping | None, 'a dict such as {"k": (0, np.inf)}')
    found = {}
    for name, pair in bounds.items() if isinstance(bounds, Mapping) else ():
        label, groups = f"bounds[{name!r}]", definition_of(model).table.names.groups
        # As in `free`, a group stands for its entries.
        entries = _entries(model, name) if name in groups and name not in names else [name]
        chosen = [x for x in entries if x in names] or [one_of("a name in bounds", name, names)]
        is_listed = isinstance(pair, Iterable) and not isinstance(pair, str)
        ends = [
            None if x is None else real_array(label, x, allow_inf=True)
            for x in (pair if is_listed else ())
        ]
        if len(ends) != 2 or any(np.ndim(x) for x in ends if x is not None):
            raise ValueError(f"{label} must be a pair (lowest, highest); got {brief(pair)}")
        for entry in chosen:
            if entry == name or entry not in found:
                found[entry] = [None if x is None else float(x) for x in ends]
    return found


def _entries(model: Model, group: str) -> list[str]:
    inputs = definition_of(model).inputs
    return [inputs.names[i] for i in inputs.indices(group)]
