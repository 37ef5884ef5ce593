"""How terms, operators, doses and the order None are given, shown and refused."""

import numpy as np
import pandas as pd
import pytest

import fuzzyfrac as ff

WIDE = ff.triangular(0.2, 0.4, 0.9)


def model(rhs=lambda t, x, p: -x, order=0.8, **options):
    return ff.DifferentialSystem(rhs, order, **{"states": ["x", "y"], **options})


def system(rhs=lambda t, x, p: -x, order=0.8, **options):
    return ff.System(rhs, order, **{"states": ["x", "y"], "operator": "caputo", **options})


def halved(t, x, p):
    return [-x[1], x[0] / 2]


@pytest.mark.parametrize(
    "order",
    [
        (1.5, None),
        np.array([1.5, None]),
        {"y": None, "x": 1.5},
        pd.Series({"y": None, "x": 1.5}, dtype=object),
        lambda p: [p["a"], None],
        [lambda p: p["a"], None],
    ],
)
def test_spellings_of_the_order_none(order):
    def run(order, rate):
        own = model(halved, order, params={"a": 1.5}, initial_rate=rate)
        assert own.order == [1.5, None]
        assert own.initial_rate.tolist() == [2, 0]
        assert not [name for name in own.parameters if name.endswith("_y")]
        return ff.simulate(own, [1, 9], times=[0, 1]).center.values

    for rate in (2, [2, 7], {"x": 2}, [2, None], lambda p: [p["a"] + 0.5, None]):
        np.testing.assert_allclose(run(order, rate), run([1.5, None], [2, 0]), rtol=1e-12)


def test_replace_keeps_the_order_none():
    own = model(halved, [0.8, None], params={"a": 0.5})
    for order in (0.5, [0.5, None], {"x": 0.5}, lambda p: p["a"], lambda p: [p["a"], None]):
        assert own.replace(order=order).order == [0.5, None]
    assert own.replace(order=own.order) == own != model(halved, [0.8, 0.8], params={"a": 0.5})
    assert own.replace(order=WIDE).order[0].cut(0) == WIDE.cut(0)
    assert dict(model(order=None).parameters) == {}
    assert model(order=None).replace(order=None).order == [None, None]
    swept = ff.sweep(own, [1, 0], over={"order": [1]}, times=[2])
    np.testing.assert_allclose(swept.center.values.ravel(), [np.exp(-1), np.exp(-1) / 2], 1e-6)


def test_a_model_shows_its_operator_and_doses():
    assert model().operator == "caputo"
    assert model(operator=ff.AtanganaBaleanu(1)).operator == ff.AtanganaBaleanu(1.0)
    assert model(operator=ff.Psi(np.log, 1)).operator == ff.Psi(lambda t: np.log(t), 1.0)
    dosed = model(doses=[ff.Dose("y", [1, 2], at=3), ff.Dose("x", 4, duration=np.array(5))])
    assert [vars(dose) for dose in dosed.doses] == [
        {"state": "x", "amount": [4], "at": [0], "duration": [5]},
        {"state": "y", "amount": [1, 2], "at": [3, 3], "duration": [0, 0]},
    ]
    assert dosed.replace(doses=[]) == dosed.replace(doses=None) == model() != dosed
    assert model(params={"doses": 1}).replace(doses=2).params["doses"] == 2


def test_doses_that_read_params_survive_a_new_group_of_parameters():
    doses = [ff.Dose("x", lambda p: p["A"] @ p["v"], at=lambda p: p["v"])]
    own = model(lambda t, x, p: 0 * x, params={"A": np.ones((2, 2)), "v": [2, 1]}, doses=doses)
    sol = ff.simulate(own.replace(order=1.5, v_0=3), [0, 0], times=[0, 1, 3])
    np.testing.assert_allclose(sol.center.values[:, 0], [0, 4, 8])


def lower(order, **options):
    return model(
        lambda t, x, p: -ff.derivative(x, order(p) if callable(order) else order), **options
    )


def run(own, times=(0, 1, 2)):
    return ff.simulate(own, [1, 1], times=times)


AB, LOG, DOSE = ff.AtanganaBaleanu(), ff.Psi(np.log, 1), ff.Dose("x", 1)
REFUSED = [
    (lambda: system(lambda t, x, p: ff.integral(x)), "ff.integral.*DifferentialSystem"),
    (lambda: system(lambda t, x, p: ff.derivative(x, 0.1)), "ff.derivative.*DifferentialSystem"),
    (lambda: system(outputs={"z": lambda t, x, p: ff.integral(t)}), "DifferentialSystem"),
    (lambda: system(lambda t, x, p: ff.delayed(x, t)), "depends on t.*DifferentialSystem"),
    (lambda: system(order=[0.5, None]), "order None.*DifferentialSystem"),
    (lambda: system().replace(order=[0.5, None]), "None.*DifferentialSystem"),
    (lambda: system(operator=AB), "operator.*DifferentialSystem"),
    (lambda: system(doses=[DOSE]), "doses.*DifferentialSystem"),
    (lambda: system().replace(doses=[DOSE]), "doses.*DifferentialSystem"),
    (lambda: ff.integral(np.ones(2)), "only while a model runs"),
    (
        lambda: model(lambda t, x, p: ff.integral(x, 2.5)),
        r"ff.integral must lie in \(0, 2\]; got 2.5",
    ),
    (lambda: model(lambda t, x, p: ff.integral(x, 0)), "ff.integral must lie"),
    (lambda: model(lambda t, x, p: ff.integral(x, t)), "order of ff.integral depends on t"),
    (lambda: model(lambda t, x, p: ff.integral(x, WIDE)), "fuzzy number from outside"),
    (lambda: model(lambda t, x, p: -WIDE * x), "fuzzy number from outside"),
    (lambda: model(order=ff.VariableOrder(np.cos, "current")), "needs an ff.System"),
    (lambda: model(operator="riemann-liouville"), "recipes.md"),
    (lambda: model(order=lambda p: ff.integral(p["a"]), params={"a": 1}), "belongs in rhs"),
    (lambda: model(lambda t, x, p: ff.derivative(2 * x, 0.1)), "not an expression"),
    (lambda: lower(0.8), "'x' must be above 0 and below that state's own, 0.8; got 0.8"),
    (lambda: lower(-1), "above 0"),
    (lambda: lower(0.5).replace(order_y=0.4), "'y' must be"),
    (lambda: lower(lambda p: p["b"], params={"b": WIDE}), "below that state's own"),
    (lambda: ff.sweep(lower(0.5), [1, 1], over={"order": [0.4]}, times=[1]), "below"),
    (lambda: model(outputs={"z": lambda t, x, p: ff.derivative(x[1], 0.9)}), "output.*at most"),
    (lambda: lower(0.5, doses=[DOSE]), "cannot take 'x', which has doses"),
    (
        lambda: model(lambda t, x, p: ff.derivative(x, 0.1), [1, None]),
        "'y', which has the order None",
    ),
    (lambda: model(order=[1, None]).replace(order=[1, 1]), "None for the same states"),
    (lambda: model(order=[1, None]).replace(order_y=1), "cannot be 'order_y'"),
    (lambda: model(order=[None, 1], doses=[DOSE]), "'x', whose order is None"),
    (lambda: model(doses=[ff.Dose("z", 1)]), "state cannot be 'z'"),
    (lambda: model(doses=[("x", 1)]), "doses must be a list"),
    (lambda: model(doses=[ff.Dose("x", [1, 2], [1, 2, 3])]), "must have one length"),
    (lambda: model(doses=[ff.Dose("x", 1, -1)]), "at must be 0 or more; got -1"),
    (lambda: model(doses=[ff.Dose("x", 1, 0, -2)]), "duration must be 0 or more; got -2"),
    (lambda: model(doses=[ff.Dose("x", 1, np.zeros(200_000))]), "up to 100,000 doses"),
    (lambda: model(doses=[ff.Dose("x", lambda p: p["q"])], params={"a": 1}), "'q'"),
    (lambda: ff.Dose("x", lambda t, p: 1), "a function of params alone"),
    (lambda: ff.Dose("x", WIDE), "Put that in params"),
    (lambda: ff.Dose("x", np.nan), "amount must be finite"),
    (lambda: ff.Dose(0, 1), "name of a state"),
    (lambda: model(operator="atangana"), "operator must be"),
    (lambda: model(operator=ff.AtanganaBaleanu), "operator must be"),
    (lambda: model(operator=AB, order=1.2), r"order must lie in \(0, 1\]"),
    (lambda: model(operator=AB, initial_rate=1), "initial_rate has no effect"),
    (lambda: lower(0.5, operator=AB), "AtanganaBaleanu cannot take ff.derivative"),
    (lambda: model(operator=LOG).replace(doses=[DOSE]), "Psi cannot take doses"),
    (lambda: model(lambda t, x, p: ff.delayed(x, 1), operator=LOG), "Psi cannot take a lag"),
    (lambda: ff.CaputoFabrizio(0), "normalization must be greater than 0"),
    (lambda: ff.AtanganaBaleanu(jump="no"), "jump must be True or False"),
    (lambda: ff.Psi(np.log), "start=0; got -inf"),
    (lambda: ff.Psi(3), "a function of t"),
    (lambda: run(model(operator=LOG)), "times must be 1 or later"),
    (lambda: run(model(operator=ff.Psi(np.sin))), "increase"),
    (lambda: run(model(operator=ff.Psi(np.arcsin))), "finite"),
    (lambda: run(model(operator=ff.Psi(lambda t: 0 * t)), [1]), "increase"),
    (lambda: model(lambda t, x, p: ff.delayed(x, x[0])), "lag depends on the state"),
    (lambda: model(lambda t, x, p: ff.delayed(x, ff.integral(t))), "lag depends on the state"),
    (lambda: run(model(lambda t, x, p: -ff.delayed(x, 1 - t))), "lag must be 0 or more"),
    (lambda: run(model(lambda t, x, p: -ff.delayed(x, t - 1e-3))), "lag must be 0 or more"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
