"""Lyapunov exponents of stiff ordinary differential equations, by the continuous QR method.

A tangent that shrinks like exp(-10⁶ t) needs a million steps for each unit of time. Its direction
and its rate change only as fast as the solution does, so here those are solved for instead: see
Dieci, Russell and Van Vleck, SIAM J. Numer. Anal. 34 (1997).
"""

import numpy as np

from ..checks import Flags, Floats, Integers
from ..engine.problem import Batch
from ..engine.results import Stretches
from ..engine.spans import Times
from ..models.definition import Definition
from ..operations import OPERATIONS
from ..program.graph import STATE, Graph, Kind
from ..program.subgraph import Subgraph
from ..program.traced import Traced
from ..threads import Pool

MOST_ENTRIES = 200  # States times tangents. Each is a further state, and they are all coupled.
TRIALS = (1e-12, 1e-8, 1e-4)  # Shares of the time. Each is quick if the last found nothing stiff.
STIFF, STILL = 10, 0.1  # A tangent's logarithm falls so far, while no state moves by this share.


def are_stiff(model: Definition, batch: Batch, directions: Floats, pool: Pool) -> Flags:
    """For each point. A memory or a delay keeps every tangent from shrinking so fast."""
    step, engine = batch.problem.step, model.engine
    is_ordinary = engine.dt is None and engine.operator == "caputo"
    is_ordinary &= not (step.delays or step.hidden or step.algebraic or step.dosed_states)
    stiff, is_open = np.zeros((2, len(batch.centers)), bool)
    if is_ordinary and directions.size <= MOST_ENTRIES:
        is_open |= (model.inputs.orders_at(batch.changes) == 1).all(axis=1)
    for share in TRIALS if is_open.any() else ():
        if not (own := is_open & ~stiff).any():
            break
        times = share * batch.span.times[-1] * np.r_[1 - 0.5 ** np.arange(16), 1]
        trial = batch._replace(centers=batch.centers[own], span=Times.of(times))
        x, diverged_at, logs = engine.stretches(trial, directions, pool.part(0.0))
        x = x[..., : step.states]
        with np.errstate(invalid="ignore"):
            is_still = abs(x - x[:, -1:]) <= STILL * abs(x).max(axis=1, keepdims=True)
            has_fallen = (logs - logs[:, -1:] > STIFF).any(axis=2)
        stays = np.logical_and.accumulate(is_still.all(axis=2)[:, ::-1], axis=1)[:, ::-1]
        stiff[own] = (has_fallen & stays).any(axis=1) | (diverged_at >= 0)  # Or it stalled.
    return stiff


def by_frames(model: Definition, batch: Batch, directions: Floats, pool: Pool) -> Stretches:
    """As the engine's `stretches`."""
    step = _with_frame(batch.problem.step, directions, 1 / batch.span.times[-1])
    out = model.engine.trajectories(batch._replace(problem=batch.problem._replace(step=step)), pool)
    states, logs = np.split(out.center, [step.states], axis=-1)
    return Stretches(states, out.diverged_at, logs)


def _with_frame(equation: Graph, directions: Floats, slowest: float) -> Graph:
    """With Q′ = JQ - QB as hidden states, and the integrals of B's diagonal as its outputs.

    The tangents are QR, where R′ = BR. This triangular B keeps Q orthonormal.
    """
    graph, identity = equation.copy(), np.eye(directions.shape[1])
    starts = np.r_[graph.constant(directions), np.full((1, len(identity)), graph.zero)]
    hidden = Traced(graph, [[*map(graph.add_hidden, row)] for row in starts.tolist()])
    frame = hidden[:-1]
    moved = _along(frame)
    rates = frame.T @ moved + moved.T @ frame
    # Where tangents shrink, Q would run away from any error. This pulls it back faster.
    pull = 4 * np.sqrt((rates**2).sum() + slowest**2)
    rates = (rates + pull * (frame.T @ frame - identity)) * (np.tri(len(identity)).T - identity / 2)
    graph.next_hidden = hidden.lift([*(moved - frame @ rates), rates.diagonal()]).ravel().tolist()
    graph.computed["hidden order"] = [graph.number(1)] * hidden.size
    graph.outputs = hidden[-1].references.tolist()
    return graph


def _along(frame: Traced) -> Traced:
    """JQ: the derivatives of the graph's results along each column."""
    graph, zero = frame.graph, frame.traced(np.zeros(frame.shape[1]))

    def node(number: int, kind: Kind, tangents: list[Traced]) -> Traced:
        if not graph.depends[number] & STATE:
            return zero
        operands = list(frame.like(graph.nodes[number].operands))
        slopes = OPERATIONS[str(kind)].slopes(frame.like(number), *operands)
        return sum((k * x for k, x in zip(slopes, tangents, strict=True) if x is not zero), zero)

    def product(matrix: Integers, tangents: list[Traced]) -> Traced:
        return frame.traced(frame.like(matrix) @ frame.traced(tangents))

    given = dict(enumerate([*frame, zero]))
    return frame.traced(Subgraph(graph, graph.results).fold(given, lambda _: zero, node, product))
