"""Terms, operators, doses and states with no derivative, against independent solutions."""

import mpmath
import numpy as np
import pytest
from exact import TOLERANCES, assert_within, inverse_laplace, ramp, solve
from scipy.optimize import brentq
from scipy.special import erfcx, gamma

import fuzzyfrac as ff

TIMES = np.array([1e-9, 1e-4, 0.02, 0.5, 1, 3, 10])


def decay(t, x, p):
    return -x


def slow(t, x, p):
    return -0.3 * x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rhs", "order", "start", "time", "options", "value"),
    [
        (decay, 0.75, 1, 1, {"operator": ff.AtanganaBaleanu()}, 0.399669476423),
        (decay, 0.75, 1, 1, {"operator": ff.AtanganaBaleanu(1)}, 0.440730707839),
        (decay, 0.75, 1, 1, {"operator": ff.AtanganaBaleanu(jump=False)}, 0.515577962228),
        (lambda t, x, p: t**2, 0.75, 0, 1, {"operator": ff.AtanganaBaleanu()}, 0.683424752668),
        (decay, 0.75, 1, 1, {"operator": ff.CaputoFabrizio()}, 0.439049308875),
        (decay, 0.75, 1, 1, {"operator": ff.CaputoFabrizio(jump=False)}, 0.548811636094),
        (decay, 0.75, 1, 3, {"operator": ff.Psi(np.log, start=1)}, 0.371383835603),
        (lambda t, x, p: -x - ff.integral(x), 0.75, 1, 2, {}, -0.111706495949),
        (lambda t, x, p: -x - ff.derivative(x, 0.3) / 2, 0.75, 1, 2, {}, 0.407751903848),
        (lambda t, x, p: 1 - ff.integral(x, 0.5), None, 1, 2, {}, 0.336204002446),
        (lambda t, x, p: ff.delayed(x, t / 2), 0.5, 1, 1, {}, 3.174333324075),
        (slow, 0.75, 0, 20, {"doses": [ff.Dose("x1", 25, at=[0, 8, 16])]}, 19.7151724256),
        (slow, 0.75, 0, 6, {"doses": [ff.Dose("x1", 25, duration=2)]}, 9.8465848023),
    ],
)
def test_values_in_30_digits(rhs, order, start, time, options, value):
    found = solve(rhs, order, start, [time], tolerance=1e-11, **options)
    assert found.item() == pytest.approx(value, rel=3e-11)


@pytest.mark.slow
def test_bagley_torvik_under_a_pulse():
    def plate(t, x, p):
        return np.where(t <= 1, 8.0, 0.0) - ff.derivative(x, 1.5) / 2 - x / 2

    assert_within(solve(plate, 2, 0, [30]), [-0.5115451108802965])


def coupled(rng):
    """A matrix with real, negative eigenvalues that may lie six decades apart."""
    vectors = np.eye(2) + rng.uniform(-0.4, 0.4, (2, 2))
    return vectors @ np.diag(-(10 ** rng.uniform(-1, [0.5, 5]))) @ np.linalg.inv(vectors)


def inverted(transform, times):
    """For a transform that gives a matrix and a vector, whose solution is that of the states."""
    known = {}

    def state(s, i):
        if s not in known:
            (a, b, c, d), (u, v) = transform(s)
            known[s] = (d * u - b * v) / (a * d - b * c), (a * v - c * u) / (a * d - b * c)
        return known[s][i]

    return np.transpose([inverse_laplace(lambda s, i=i: state(s, i), times) for i in range(2)])


def minus(diagonal, matrix):
    a, b, c, d = matrix.ravel().tolist()
    return diagonal[0] - a, -b, -c, diagonal[1] - d


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("jump", [True, False])
@pytest.mark.parametrize("kind", [ff.AtanganaBaleanu, ff.CaputoFabrizio])
def test_operators_on_random_linear_equations(kind, jump, seed):
    rng = np.random.default_rng(seed)
    matrix, alpha, start = coupled(rng), rng.uniform(0.1, 1, 2), rng.uniform(0.5, 2, 2)
    is_ab = kind is ff.AtanganaBaleanu
    b = 1 - alpha + alpha / gamma(alpha) if is_ab else np.ones(2)
    begin = start - (not jump) * (1 - alpha) / b * (matrix @ start)

    def transform(s):
        gains = [n / (1 - a + a / s ** (a if is_ab else 1)) for a, n in zip(alpha, b, strict=True)]
        return minus(gains, matrix), [g * x / s for g, x in zip(gains, begin, strict=True)]

    exact = np.r_[[start], inverted(transform, TIMES)]
    for tolerance in TOLERANCES:
        options = {"operator": kind(jump=jump), "tolerance": tolerance}
        found = solve(lambda t, x, p: matrix @ x, alpha, start, np.r_[0, TIMES], **options)
        assert (found[0] == start).all()
        assert_within(found[1:], exact[1:], tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_terms_on_random_linear_equations(seed):
    rng = np.random.default_rng(seed)
    matrix, start, rate = coupled(rng), rng.uniform(0.5, 2, 2), rng.normal(size=2)
    alpha = rng.uniform(0.2, 1 + 0.4 * (seed % 2), 2)
    if alpha.max() > 1 or matrix.diagonal().max() > 0:  # Talbot's contour must hold the poles.
        matrix *= 2 / abs(matrix).max()
    beta, depth = alpha * rng.uniform(0.05, 0.95, 2), rng.uniform(0.05, 1.5, 2)
    drag, pull = rng.uniform(0.1, 3, 2), rng.uniform(0.1, 0.5, 2)

    def rhs(t, x, p):
        return matrix @ x - drag * ff.derivative(x, beta) - pull * ff.integral(x, depth)

    def transform(s):
        def initial(i, order):
            return s ** (order - 1) * start[i] + float(order > 1) * s ** (order - 2) * rate[i]

        own = [s ** alpha[i] + drag[i] * s ** beta[i] + pull[i] / s ** depth[i] for i in range(2)]
        sides = [initial(i, alpha[i]) + drag[i] * initial(i, beta[i]) for i in range(2)]
        return minus(own, matrix), sides

    exact = inverted(transform, TIMES)
    for tolerance in TOLERANCES:
        found = solve(rhs, alpha, start, TIMES, initial_rate=rate, tolerance=tolerance)
        assert_within(found, exact, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_an_algebraic_state_in_random_linear_equations(seed):
    rng = np.random.default_rng(seed)
    matrix, alpha, depth = coupled(rng), *rng.uniform(0.15, 1, 2)

    def rhs(t, x, p):
        own = matrix @ x
        return [own[0], x[1] + own[1] + 1 - ff.integral(x[1], depth)]

    def transform(s):
        return minus([s**alpha, s**-depth], matrix), [s ** (alpha - 1), 1 / s]

    exact = inverted(transform, TIMES)
    for tolerance in TOLERANCES:
        found = solve(rhs, [alpha, None], [1, 77], TIMES, tolerance=tolerance)
        assert_within(found, exact, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_doses_on_random_linear_equations(seed):
    rng = np.random.default_rng(seed)
    matrix, alpha = coupled(rng), rng.uniform(0.15, 1, 2)
    times = np.array([0.5, 1 + 2.0**-30, 1.001, 2, 2.5, 3 + 2.0**-20, 6])

    def response(state, power, since):
        def transform(s):
            sides = [(i == state) * s ** (alpha[i] - power) for i in range(2)]
            return minus([s**a for a in alpha], matrix), sides

        result = np.zeros((len(times), 2))
        result[times > since] = inverted(transform, times[times > since] - since)
        return result

    exact = 3 * response(0, 1, 1) + 2 * (response(1, 2, 0.25) - response(1, 2, 3))
    doses = [ff.Dose("x2", 5.5, 0.25, 2.75), ff.Dose("x1", 3, at=1)]
    for tolerance in TOLERANCES:
        options = {"doses": doses, "tolerance": tolerance}
        found = solve(lambda t, x, p: matrix @ x, alpha, [0, 0], times, **options)
        assert_within(found, exact, tolerance)


@pytest.mark.parametrize("order", [0.1, 0.5, 1, 1.6])
def test_a_dose_delivers_its_amount_and_shows_at_its_own_time(order):
    doses = [ff.Dose("x1", [1, 2, 4, 8], at=[0.7, 0, 0.3, 1]), ff.Dose("x1", 16, 0.4, 0.2)]
    found = solve(lambda t, x, p: 0 * x, order, 0, np.arange(11) * 0.1, doses=doses)
    assert_within(found, [2, 2, 2, 6, 6, 14, 22, 23, 23, 23, 31], 1e-14)


def test_a_very_brief_infusion_delivers_its_amount():
    doses = [ff.Dose("x1", 1, 8, [1e-17, 1e-13, 1e-9, 1e-5])]
    assert_within(solve(lambda t, x, p: 0 * x, 0.5, 0, [9], doses=doses), [4], 1e-10)


@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_a_thousand_doses_keep_the_tolerance_in_as_many_steps_each(tolerance, tries):
    for count in (100, 1000):
        at, times = np.arange(count), np.linspace(0, count, 41) + 0.25
        doses = [ff.Dose("x1", 1, at)]
        found = solve(lambda t, x, p: -50 * x, 0.5, 0, times, doses=doses, tolerance=tolerance)
        since = times[:, None] - at
        exact = np.where(since >= 0, erfcx(50 * np.sqrt(abs(since))), 0).sum(axis=1)
        assert_within(found, exact, tolerance)
    assert tries[1] < 12 * tries[0]


def test_a_dose_crosses_a_switch_and_returns_through_a_lag():
    def rhs(t, x, p):
        return [0, np.where(x[0] > 1.5, 1, 0), ff.delayed(x[0], 0.75), 2 * (x[0] > 1.5)]

    t, doses = np.linspace(0, 3, 13), [ff.Dose("x1", 1, at=[0, 1])]
    found = solve(rhs, [0.6, 0.4, 0.3, None], np.zeros(4), t, doses=doses)
    delayed = ramp(t - 0.75, 0.3) + ramp(t - 1.75, 0.3)
    assert_within(found, np.c_[1 + (t >= 1), ramp(t - 1, 0.4), delayed, 2 * (t >= 1)])


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("stiffness", [1, 1e6])
class TestMadeUpSolutions:
    t = np.r_[0, TIMES[:-1]]

    def test_atangana_baleanu(self, stiffness, tolerance):
        def exact(t):  # For the drive 1 + t, which makes it jump.
            return 1 + (0.4 * (1 + t) + 0.6 * (t**0.6 / gamma(1.6) + t**1.6 / gamma(2.6))) / 2

        def rhs(t, x, p):
            return 1 + t + stiffness * (exact(t) ** 3 - x**3)

        found = solve(rhs, 0.6, 1, self.t, operator=ff.AtanganaBaleanu(2), tolerance=tolerance)
        assert_within(found, np.where(self.t > 0, exact(self.t), 1), tolerance)

    def test_terms(self, stiffness, tolerance):
        def rhs(t, x, p):  # For x = 1 + t^0.8, and y = exp(x).
            lower = gamma(1.8) / gamma(1.5) * t**0.5 - ff.derivative(x[0], 0.3)
            squares = sum(
                c * gamma(1 + k) / gamma(1.5 + k) * t ** (k + 0.5)
                for c, k in [(1, 0), (2, 0.8), (1, 1.6)]
            )
            misfit = np.tanh(lower) + np.sin(squares - ff.integral(x[0] ** 2, 0.5))
            return [
                gamma(1.8) + misfit + stiffness * (np.exp(1 + t**0.8) - x[1]),
                x[1] + np.log(x[1]) - x[0],
            ]

        found = solve(rhs, [0.8, None], [1, 500], self.t, tolerance=tolerance)
        assert_within(found, np.c_[1 + self.t**0.8, np.exp(1 + self.t**0.8)], tolerance)

    @pytest.mark.parametrize("lag", [lambda t: t / 2, lambda t: t * np.sin(3 * t) ** 2])
    def test_a_lag_that_vanishes(self, stiffness, tolerance, lag):
        def rhs(t, x, p):
            past = ff.delayed(x, lag(t)) ** 2 - (1 + (t - lag(t)) ** 1.7) ** 2
            return gamma(2.7) * t + stiffness * (1 + t**1.7 - x - 0.02 * past)

        assert_within(solve(rhs, 0.7, 1, self.t, tolerance=tolerance), 1 + self.t**1.7, tolerance)

    @pytest.mark.parametrize(
        ("psi", "start"), [(np.log, 1), (lambda t: t**2 / 2, 0), (np.sqrt, 0), (np.exp, -1)]
    )
    def test_psi(self, stiffness, tolerance, psi, start):
        def exact(t):
            return 1 + (psi(t) - psi(start)) ** 1.6

        def rhs(t, x, p):
            return gamma(2.6) * (psi(t) - psi(start)) + stiffness * (exact(t) ** 2 - x**2)

        t = start + self.t
        found = solve(rhs, 0.6, 1, t, operator=ff.Psi(psi, start), tolerance=tolerance)
        assert_within(found, exact(t), tolerance)


def test_psi_gives_the_users_time_to_inputs_and_outputs_over_many_decades():
    t, params = np.geomspace(1, 1e9, 10), {"u": lambda t: float(t > 30)}
    outputs = {"inverse": lambda t, x, p: 1 / t, "u": lambda t, x, p: np.interp(t, [1, 19], [0, 2])}
    options = {"operator": ff.Psi(np.log, 1), "params": params, "outputs": outputs}
    found = solve(lambda t, x, p: [p["u"], 1 / t], [0.5, 1], [0, 0], t, **options)
    exact = np.c_[ramp(np.log(t / 30), 0.5), 1 - 1 / t, 1 / t, np.interp(t, [1, 19], [0, 2])]
    assert_within(found, exact)


def test_bagley_torvik_with_a_velocity():
    def rhs(t, x, p):
        return 1 + t - ff.derivative(x, 1.5) - x

    outputs = {str(b): lambda t, x, p, b=b: ff.derivative(x[0], b) for b in (0.5, 1)}
    t = np.linspace(0, 5, 11)
    found = solve(rhs, 2, 1, t, initial_rate=1, outputs=outputs)
    assert_within(found, np.c_[1 + t, ramp(t, 0.5), 1 + 0 * t])


def test_an_output_may_be_the_states_own_derivative_or_an_integral_of_time():
    outputs = {
        "rate": lambda t, x, p: ff.derivative(x[0], 0.5),
        "twice": lambda t, x, p: ff.integral(ff.integral(t, 0.3), 2),
        "constant": lambda t, x, p: ff.integral(p["c"], 0.4),
    }
    t = np.r_[0, TIMES]
    found = solve(decay, 0.5, 1, t, outputs=outputs, params={"c": 3})
    assert_within(found, np.c_[erfcx(t**0.5), -erfcx(t**0.5), ramp(t, 3.3), 3 * ramp(t, 0.4)])


@pytest.mark.parametrize(
    ("equation", "guess", "root"),
    [
        (lambda y: y**3 - 8, 1e4, 2),
        (lambda y: np.exp(y) - 2, 60, np.log(2)),
        (lambda y: np.arctan(y - 1), 30, 1),
        (lambda y: np.log(y) + 9, 5, np.exp(-9)),
        (lambda y: y**3 - 8, 0, 2),
        (lambda y: y**2 - 2, -5, -(2**0.5)),
        (lambda y: 1e-6 * (y - 3), 0, 3),
        (lambda y: -1e9 * (y - 1e-8), 1e3, 1e-8),
        (lambda y: np.exp(y) - 1, 1, 0),
    ],
)
def test_the_start_of_an_algebraic_state_is_only_a_guess(equation, guess, root):
    found = solve(lambda t, x, p: [x[1], x[1] + equation(x[1])], [1, None], [0, guess], [0, 1])
    np.testing.assert_allclose(found, [[0, root], [root, root]], rtol=1e-6, atol=1e-15)


def test_algebraic_equations_may_each_hold_only_the_others_state():
    def rhs(t, x, p):
        return x + np.stack([x[1] - np.cos(t), x[0] ** 3 + x[0] - t - 2])

    t = np.linspace(0, 5, 11)
    roots = [brentq(lambda y, s=s: y**3 + y - s - 2, 0, 3, xtol=1e-14) for s in t]
    assert_within(solve(rhs, None, [0, 0], t), np.c_[roots, np.cos(t)])


@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_states_jump_with_their_rhs(tolerance):
    t, options = np.array([0.5, 1 + 1e-12, 1.5, 2.5, 3.2, 7.7]), {"tolerance": tolerance}
    found = solve(lambda t, x, p: [x[1], 3 * (t > 1) - 2 * x[1]], [0.5, None], [0, 0], t, **options)
    assert_within(found, np.c_[ramp(t - 1, 0.5), t > 1], tolerance)

    found = solve(lambda t, x, p: ff.delayed(x, 1) / 2 + 1, None, 0, t, history=np.sin, **options)
    whole = np.floor(t) + 1
    assert_within(found, 2 - 2 * 0.5**whole + 0.5**whole * np.sin(t - whole), tolerance)

    operator = ff.CaputoFabrizio()
    found = solve(lambda t, x, p: -x + (t > 1), 0.5, 0, t, operator=operator, **options)
    assert_within(found, (t > 1) * (1 - np.exp(-(t - 1) / 3) / 1.5), tolerance)


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("kind", [ff.AtanganaBaleanu, ff.CaputoFabrizio])
def test_a_lag_brings_back_the_jump_at_the_start(kind, tolerance):
    def exact(t):  # Each pass through the lag applies (0.4 + 0.6 I) once more.
        power = 0.6 if kind is ff.AtanganaBaleanu else 1
        return 1 + sum(
            (-1) ** k * mpmath.binomial(k, j) * 0.4 ** (k - j) * 0.6**j * ramp(t - k + 1, j * power)
            for k in range(1, int(t) + 2)
            for j in range(k + 1)
        )

    t, options = [0.5, 1.001, 1.7, 2.2, 5.9], {"operator": kind(1), "tolerance": tolerance}
    found = solve(lambda t, x, p: -ff.delayed(x, 1), 0.6, 1, t, **options)
    assert_within(found, [float(exact(s)) for s in t], tolerance)


def test_the_past_of_an_algebraic_state_is_its_solved_start():
    found = solve(lambda t, x, p: [ff.delayed(x[1], 2), 3 * x[0]], [1, None], [1, 99], [0, 1])
    assert_within(found, [[1, 3], [4, 12]])


@pytest.mark.parametrize(
    "history", [np.cos, lambda t: float(np.cos(t)), lambda t, p: np.cos(p["w"] * t)]
)
def test_a_lag_that_varies_reads_a_history(history):
    def rhs(t, x, p):
        lag = p["w"] + 0.8 * np.sin(2 * t)
        return -np.sin(t) + np.cos(t - lag) - ff.delayed(x, lag)

    t = np.linspace(0, 6, 25)
    assert_within(solve(rhs, 1, 1, t, history=history, params={"w": 1}), np.cos(t))


def test_a_lag_may_jump_and_may_reach_back_over_the_whole_run():
    t = np.linspace(0, 4, 17)
    found = solve(lambda t, x, p: ff.delayed(x, t - np.floor(t)), 1, 1, t)
    assert_within(found, 2 ** np.floor(t) * (1 + t % 1))

    def rhs(t, x, p):
        return [np.cos(t), ff.delayed(x[0], np.where(t > 3000, 2999, 0)) * (t > 3000)]

    assert_within(solve(rhs, 1, [0, 0], [3001]), [np.sin(3001), np.cos(1) - np.cos(2)], 1e-5)


def test_a_lag_that_varies_brings_back_a_brief_pulse():
    def rhs(t, x, p):
        return [np.sign(1.001 - t) * (abs(t - 1.001) < 0.001), ff.delayed(x[0], t / 2)]

    assert solve(rhs, 1, [0, 0], [1.001, 100])[1, 1] == pytest.approx(2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("rhs", "row"),
    [
        (lambda t, x, p: x**2 + 1, 0),
        (lambda t, x, p: x + 1, 0),
        (lambda t, x, p: np.where(x > 0, -1, 1), 0),
        (lambda t, x, p: x + x**2 - (1.5 - t), 2),
    ],
)
def test_an_equation_with_no_solution_is_a_divergence(rhs, row):
    model = ff.DifferentialSystem(rhs, None, states=["y"])
    with pytest.warns(ff.DivergenceWarning, match="no derivative has no solution"):
        sol = ff.simulate(model, 1, times=[0, 1, 2])
    assert sol.diverged_at == row
    assert (np.isnan(sol.center.values.ravel()) == (np.arange(3) >= row)).all()


@pytest.mark.parametrize(
    "equation",
    [
        lambda t, x, y: y,
        lambda t, x, y: y + x - np.sin(t),
        lambda t, x, y: y + ff.integral(y) - t,
        lambda t, x, y: np.where(t > 1, y, 2),
        lambda t, x, y: y * np.minimum(t, 1),
    ],
)
def test_an_equation_that_cannot_determine_its_state_is_refused(equation):
    with pytest.raises(ValueError, match="does not determine its state"):
        solve(lambda t, x, p: [x[1], equation(t, *x)], [1, None], [0, 1], [0, 1, 2])


def test_a_long_chain_with_algebraic_ends_and_a_term_at_every_point():
    count = 401
    x = np.linspace(0, np.pi, count)

    def rhs(t, u, p):
        inner = (u[:-2] - 2 * u[1:-1] + u[2:]) / x[1] ** 2 - ff.integral(u[1:-1], 0.5)
        return np.concatenate([0 * u[:1], inner, 0 * u[:1]])

    start = np.r_[1, np.sin(x[1:-1]), 1]
    found = solve(rhs, [None, *[0.5] * (count - 2), None], start, [1])
    rate = (2 * np.sin(x[1] / 2) / x[1]) ** 2
    size = inverse_laplace(lambda s: s**-0.5 / (s**0.5 + rate + s**-0.5), [1])
    np.testing.assert_allclose(found[0], size * np.sin(x), atol=1e-7)


@pytest.mark.parametrize("start", [1e-9, 0.01, 0.4, 3])
def test_of_several_jumps_a_state_takes_the_one_that_it_moves_towards(start):
    """x = start + 2.5 x (1 - x) also has a negative root, which is nearer to a small start."""
    found = solve(
        lambda t, x, p: 5 * x * (1 - x), 0.5, start, [1e-14], operator=ff.CaputoFabrizio()
    )
    assert found.item() == pytest.approx(np.roots([2.5, -1.5, -start]).max())


def test_a_jump_with_no_such_solution_is_that_of_the_laplace_transform():
    model = ff.DifferentialSystem(
        lambda t, x, p: 6 * x, 0.5, states=1, operator=ff.CaputoFabrizio()
    )
    assert_within(ff.simulate(model, 1, times=TIMES).center.values, -np.exp(-1.5 * TIMES) / 2)
    slope = ff.sensitivities(model, 1, times=TIMES).values
    assert_within(slope, (3.75 * TIMES - 1.5) * np.exp(-1.5 * TIMES))


def test_a_jump_far_from_the_start_of_a_chaotic_system():
    def lorenz(t, x, p):
        return np.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]])

    (found,) = solve(lorenz, 0.9, [1, 1, 1], [1e-14], operator=ff.CaputoFabrizio())
    np.testing.assert_allclose(found, 1 + 0.1 * lorenz(0, found, None))
    assert (found > 1).all()


def test_a_root_under_a_direct_term_decays_to_zero():
    t, u = np.array([1, 5, 50]), (4.09**0.5 - 0.3) / 2
    roots = [
        brentq(lambda v, s=s: 2 * (v - u) + 0.3 * np.log(v / u) + 0.7 * s, 1e-99, 1) for s in t
    ]
    found = solve(lambda t, x, p: -np.sqrt(x), 0.7, 1, t, operator=ff.CaputoFabrizio())
    assert_within(found, np.square(roots))


@pytest.mark.parametrize("gap", [-1e-15, 0, 1e-15, 1e-14, 1e-12])
def test_a_dose_beside_a_switch_and_a_kink(gap):
    def rhs(t, x, p):
        return [0, (t > 0.7 + gap) * x[0], abs(t - 0.7 - gap)]

    found = solve(rhs, [0.5, 0.5, 1], np.zeros(3), [0.7, 2], doses=[ff.Dose("x1", 1, 0.7)])
    assert_within(found, [[1, 0, 0.245], [1, ramp(1.3, 0.5), 0.245 + 0.845]])
