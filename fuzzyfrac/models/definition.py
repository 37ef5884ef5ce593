"""A model as the rest of the package sees it. Users see only the `Model` that holds it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ..checks import Floats, one_of, real_array
from ..engine.problem import Batch, Problem
from ..engine.protocol import Engine
from ..engine.spans import Span
from ..fuzzy.correlation import described
from ..layout import Layout
from ..program.digest import digest
from ..program.evaluation import parameters_behind, values_at
from ..program.graph import DOSES, Graph
from ..program.inputs import Inputs, Variations
from ..program.parameters import RATE, ParameterTable
from ..program.signals import Signal
from .limits import check_terms, check_times

MAX_LISTED_PARAMETERS = 1_000  # A result's attributes identify a larger model by its digest.
UNVARIED = Variations()


def require_terms(engine: Engine, feature: str) -> None:
    if engine.lacks("terms"):
        raise TypeError(f"A System cannot take {feature}. Use an ff.DifferentialSystem.")


def require_modes(engine: Engine, caller: str) -> None:
    if reason := engine.lacks("modes"):
        raise TypeError(f"{caller} cannot {reason}.")


@dataclass(frozen=True, eq=False)
class Definition:
    kind: str  # The model's class.
    title: Mapping[str, object]  # What a description calls the equation.
    layout: Layout
    table: ParameterTable
    equation: Graph  # Of the right-hand side and the outputs.
    engine: Engine
    functions: Mapping[str, Signal] = field(default_factory=dict)  # The params that depend on t.
    default_method: str | None = None  # For fuzzy values.
    has_params: bool = True  # Whether a user's functions are given the parameters, as `p`.
    coarser: tuple[Definition, ...] = ()  # A field on fewer points, which shows its error in space.
    unchecked: str = ""  # Why a field has none of those.

    def coarser_copies(self) -> list[Definition]:
        """With this model's own numbers."""
        return [replace(x, table=self.table, engine=self.engine) for x in self.coarser]

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.table, self.equation)

    @property
    def has_variable_order(self) -> bool:
        return "variable_order" in self.engine.settings

    def read_values(
        self, argument: str, name: str, values: object, groups: Iterable[str]
    ) -> Floats:
        """A user's crisp values for an input, for one of these groups, or for "spread"."""
        inputs, label = self.inputs, f"{argument}[{name!r}]"
        if name == "order" and self.has_variable_order:
            raise ValueError(f"{label} cannot be set, since the order is a VariableOrder")
        if name not in inputs.computed:
            one_of(f"a name in {argument}", name, dict.fromkeys([*groups, "spread", *inputs.names]))
        if name != "spread":
            return inputs.read(name, label, values)
        if ((factors := real_array(label, values)) < 0).any():
            raise ValueError(f"{label} must not be negative; got {factors.min():g}")
        return factors

    @property
    def signals(self) -> list[Signal]:
        """The user's functions of t alone."""
        history = [self.equation.history] if isinstance(self.equation.history, Signal) else []
        return [*self.functions.values(), *history, *self.engine.signals]

    @cached_property
    def problem(self) -> Problem:
        """In which points differ only by their starts, and anything fuzzy is at its centre."""
        return Problem(self.engine.step(self.inputs, self.equation, {}), self.inputs)

    def batch(
        self,
        starts: Floats,
        span: Span,
        variations: Variations = UNVARIED,
        *,
        is_fuzzy: bool = False,
        is_strict: bool = True,
    ) -> Batch:
        """Each variation from each of `starts`, shaped (sample, state).

        If it `is_fuzzy`, the fuzzy parameters that are not varied get columns too.
        """
        problem, (changes, peaks) = self.problem, self.inputs.split(variations.values)
        fuzzy = tuple(i for i in self.table.fuzzy_indices if i not in changes) if is_fuzzy else ()
        (samples, states), varying = starts.shape, (*changes, *fuzzy)
        centers = np.empty((variations.count, samples, states + len(varying)))
        centers[..., :states] = starts
        if changes:
            self.check(changes)
            problem = problem._replace(step=self.engine.step(self.inputs, self.equation, changes))
        if varying:
            problem = problem._replace(varying=varying, fuzzy=fuzzy)
            centers[..., states:] = self.table.centers[list(varying)]
        for column, values in (*peaks.items(), *enumerate(changes.values(), states)):
            centers[..., column] = values[:, None]
        return Batch(problem, centers.reshape(-1, centers.shape[-1]), span, is_strict)

    def check(self, changes: Mapping[int, Floats]) -> None:
        """Refuse these values of some parameters, by index, if the model cannot run with them."""
        inputs, equation = self.inputs, self.equation
        ranges = partial(self._ranges, changes=changes)
        if equation.terms:
            require_terms(self.engine, f"ff.{equation.nodes[equation.terms[0]].kind}")
        if equation.lags != equation.fixed_lags:
            require_terms(self.engine, "a lag that depends on t")
        check_times(equation, ranges)
        self.engine.check(inputs, equation, changes)
        has_rates = self.table.names.has_rates or RATE in equation.computed
        if "order" in equation.computed or (has_rates and self.table.fuzzy_orders):
            rates = equation.rates(self.table.names.has_rates)
            self._check_orders(*ranges([equation.orders, rates]))
        if equation.terms:
            check_terms(equation, self.layout.owners, ranges)

    def _ranges(self, groups: list[list[int]], changes: Mapping[int, Floats]) -> list[Floats]:
        """Each group of references over the fuzzy parameters' cuts: (point, sample, reference)."""
        references = [x for group in groups for x in group]
        samples = self.inputs.covering(parameters_behind(self.equation, references), changes)
        shape = next(iter(samples.values())).shape if samples else (1, 1)
        flat = {index: x.ravel() for index, x in samples.items()}
        values = values_at(self.equation, references, self.table.centers, flat)
        return np.split(values.reshape(*shape, -1), len(groups), axis=-1)

    def _check_orders(self, orders: Floats, rates: Floats) -> None:
        rates = abs(rates).reshape(*rates.shape[:2], -1, self.layout.points).max(axis=-1)
        named = orders[..., self.layout.middles], rates
        ordered = (np.delete(x.T, self.table.names.algebraic, axis=0) for x in named)
        for state, own, rate in zip(self.table.names.ordered, *ordered, strict=True):
            label = f"the order of {state!r}, over all the values of params that it is run at,"
            low, high = self.table.names.order_range.crisp(
                label, [own.min(axis=0), own.max(axis=0)]
            )
            if ((low <= 1) & (high > 1) & rate.any(axis=0)).any():
                raise ValueError(
                    f"the fuzzy order of {state!r} crosses 1, where its initial_rate would begin "
                    "to act with a jump. Make that rate 0, or keep to one side."
                )

    def with_numeric_starts(self, variations: Variations) -> Variations:
        """With any starts that the model computes among the inputs that vary."""
        starts, changes = self.equation.starts, self.inputs.split(variations.values)[0]
        own = {i: x for i, x in zip(self.inputs.starts, starts, strict=True) if x != ~i}
        values = values_at(self.equation, list(own.values()), self.table.centers, changes)
        columns = np.broadcast_to(values, (variations.count, len(own))).T
        return replace(
            variations, values={**variations.values, **dict(zip(own, columns, strict=True))}
        )

    @property
    def settings(self) -> dict[str, object]:
        """All but the parameters, for people to read."""
        labels = [signal.label for signal in self.signals]
        equation, states = self.equation, self.layout.states
        lists = {
            "states": states,
            "outputs": self.layout.outputs,
            "functions": [*labels, *(role for role in equation.computed if role not in DOSES)],
            "algebraic": [states[i] for i in self.table.names.algebraic],
            "dosed": [states[i] for i in sorted(set(equation.dosed_states))],
        }
        listed = {x: list(y) for x, y in lists.items() if y}
        return {**self.title, **listed, **self.layout.settings, **self.engine.settings}

    @cached_property
    def description(self) -> str:
        """The model as JSON, for a result's attributes. A fuzzy value is [lower, center, upper]."""
        table = self.table
        whole = hashlib.sha256(digest(self.equation).encode() + table.centers.tobytes()).hexdigest()
        description = {"kind": self.kind, **self.settings, "digest": whole[:16]}
        if len(table.centers) <= MAX_LISTED_PARAMETERS:
            values = table.centers.tolist()
            for index, low, high in zip(table.fuzzy_indices, *table.cuts(0.0), strict=True):
                values[index] = [low, values[index], high]
            description["parameters"] = dict(zip(table.names.index_of, values, strict=True))
        if correlations := described(table.fuzzy):
            names = np.array(list(table.names.index_of))[list(table.fuzzy_indices)]
            description["correlated"] = [
                x | {"entries": names[np.array(x["entries"])].tolist()} for x in correlations
            ]
        return json.dumps(description)
