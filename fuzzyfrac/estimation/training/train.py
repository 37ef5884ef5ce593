"""Adjust a model's parameters so that given starts lead to given targets."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import xarray as xr

from ...checks import brief, one_of, positive_number, whole_number
from ...failures import FitWarning
from ...models.model import Model, definition_of, with_table
from ...models.network import Network
from ...program.inputs import Selection
from ...program.parameters import RATE
from ...threads import Pool
from ..restarts import read_restarts
from ..unknowns import Unknowns
from .adam import adam
from .data import read_data
from .least_squares import least_squares
from .objective import History, Objective
from .reach import unreachable_states

M = TypeVar("M", bound=Model)


@dataclass(frozen=True, repr=False, eq=False)
class Training(Generic[M]):
    """What `train` returns.

    Attributes:
        model: The best model found: by validation energy if there is any, else by energy.
        energy: That model's energy on the training data.
        converged: Whether the optimiser stopped because it could do no better.
        history: `energy`, and `validation_energy`, by iteration or epoch; 0 is the start.
    """

    model: M
    energy: float
    converged: bool
    history: xr.Dataset

    def __repr__(self) -> str:
        ((counter, size),) = self.history.sizes.items()
        verdict = "Converged" if self.converged else "Not converged"
        return (
            f"{verdict} after {size - 1} {counter}s, with energy {self.energy:.6g}:\n{self.model!r}"
        )


def train(
    model: M,
    inputs: object,
    targets: object,
    *,
    steps: int = 2,
    optimizer: str = "least-squares",
    fixed: object = (),
    validation: tuple[object, object] | None = None,
    restarts: int | None = None,
    epochs: int | None = None,
    batch_size: int = 32,
    learning_rate: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Training[M]:
    """Minimise `energy` over the model's parameters, with each order held on its side of 1.
    A fuzzy start, target or parameter counts as its centre. A parameter keeps its spreads.

    A System that was given one order for all its states keeps one. Parameters that set a lag
    stay as they are, as does the initial rate of a state whose order is at most 1.

    Args:
        model: Where to start. It is not changed.
        inputs: The starts x(0), shaped (sample, state).
        targets: What x(steps) should be, shaped (sample, state). Or, shaped (sample, steps, state),
            all of x(1..steps), with NaN for "not observed".
        steps: How many steps the model takes from each input.
        optimizer: "least-squares", or "adam" for the paper's mini-batch Adam.
        fixed: Names to leave alone: keys of `model.parameters`, or groups such as "order",
            "weights" and "bias".
        validation: A pair (inputs, targets). The model that does best on it is returned.
        restarts: Further random starts for least squares; by default 12 on small problems.
        epochs: For Adam, the number of shuffled passes; by default, until it converges.
            For least squares, the most iterations from each start.
        batch_size: For Adam, the samples in each update.
        learning_rate: For Adam, a constant rate; by default 0.01, halved whenever progress stalls.
        seed: For the restarts and the shuffles. The same seed gives the same result.
        workers: Threads; by default, the cores that this process may use.
        progress: Whether to show a bar; by default, on long runs only.
    """
    data = read_data(model, inputs, targets, steps)
    is_adam = one_of("optimizer", optimizer, ("least-squares", "adam")) == "adam"
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise TypeError(f"validation must be a pair (inputs, targets); got {brief(validation)}")
    held_out = None if validation is None else read_data(model, *validation, steps, "validation ")
    restarts, seed = read_restarts(restarts, seed)
    if is_adam and restarts:
        raise ValueError(f'restarts={restarts} needs optimizer="least-squares"; vary seed for Adam')
    epochs = None if epochs is None else whole_number("epochs", epochs, 1, 10**7)
    batch_size = whole_number("batch_size", batch_size, 1, 10**12)
    rate = None if learning_rate is None else positive_number("learning_rate", learning_rate)

    with Pool.create(workers, progress, "train") as pool:
        objective = Objective(model, data, held_out, _unknowns(model, fixed), pool)
        if is_adam and objective.switches.can_jump.any():
            raise ValueError(
                'optimizer="adam" follows derivatives, which do not see that a parameter moves a '
                'switch such as np.where, sign, floor or %. Use optimizer="least-squares", or a '
                "steep tanh in place of the switch."
            )
        if is_adam:
            history = adam(objective, epochs, batch_size, rate, seed)
        else:
            history = least_squares(objective, restarts, epochs, seed)
        if history.best_values is None:
            raise ValueError(
                "model overflows or leaves a function's domain on the training or validation "
                "inputs, so there is nothing to descend. Start from milder parameters, or scale "
                "the data."
            )
        energy = float(objective.energies(history.best_values)[0])
        _warn(history, energy)
    energies = _as_dataset(history, "epoch" if is_adam else "iteration")
    fitted = with_table(model, definition_of(model).table.moved_to(history.best_values))
    return Training(fitted, energy, bool(history.converged), energies)


def _unknowns(model: Model, fixed: object) -> Unknowns:
    inputs, table = definition_of(model).inputs, definition_of(model).table
    is_free = np.ones(len(inputs.parameters), bool)
    if isinstance(fixed, Mapping):
        raise TypeError(
            f"fixed takes names, not values; got {brief(fixed)}. Set those with model.replace."
        )
    for name in [fixed] if isinstance(fixed, str) or not isinstance(fixed, Iterable) else fixed:
        if not isinstance(name, str):
            raise TypeError(f"fixed must be names of parameters; got {brief(name)}")
        is_free[table.names.indices(name, "a name in fixed")] = False
    is_free[inputs.behind_lags] = False
    if table.names.has_rates:
        is_free[inputs.indices(RATE)] &= table.centers[inputs.orders] > 1
    # Equal orders may be what conserves a System's total, as of the people in an epidemic.
    may_tie = not isinstance(model, Network)
    if may_tie and table.has_one_order:
        is_free[inputs.orders] = is_free[inputs.orders].all()
    if is_free[list(table.fuzzy_orders)].any():
        raise ValueError(
            "train cannot move a fuzzy order, whose cuts could leave its range. Give a crisp "
            'one, or pass fixed="order".'
        )
    equation = definition_of(model).equation
    if (
        "order" in equation.computed
        and (behind := equation.values_read(equation.orders)[: len(is_free)] & is_free).any()
    ):
        name = inputs.names[behind.argmax()]
        raise ValueError(
            f"train cannot move {name}, since the order that is computed from it could leave its "
            f"range. Pass fixed={name!r}, or use ff.fit."
        )
    if not len(free := np.flatnonzero(is_free)):
        raise ValueError(f"fixed={brief(fixed)} leaves nothing to train; use ff.energy instead")
    selection = inputs.among(free) if may_tie else Selection(free, np.arange(len(free)))
    return Unknowns(model, selection, table.centers)


def _warn(history: History, energy: float) -> None:
    if states := unreachable_states(history.objective, energy):
        message = (
            f"The activation cannot reach the targets of {', '.join(states[:5])} in these steps, "
            "so the data needs scaling: scale it to about [-1, 1], or use another activation."
        )
    elif not history.converged:
        message = (
            f"The fit did not converge; its energy is {energy:.6g}. Raise epochs, or train on "
            "from result.model."
        )
    else:
        return
    warnings.warn(message, FitWarning, 3)


def _as_dataset(history: History, counter: str) -> xr.Dataset:
    columns = {"energy": history.energy, "validation_energy": history.validation_energy}
    variables = {name: (counter, np.array(values)) for name, values in columns.items() if values}
    return xr.Dataset(
        variables, {counter: np.arange(len(history.energy))}, {"best": history.best_step}
    )
