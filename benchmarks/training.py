"""Gradients and Adam, against compiled JAX."""

import warnings
from functools import partial

import baselines
import jax
import numpy as np
from harness import agree, race, random_network

import fuzzyfrac as ff


def pairs(states: int, samples: int) -> np.ndarray:
    return np.random.default_rng(1).normal(0, 0.5, (2, samples, states))


def flat(weights: np.ndarray, bias: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.r_[order, np.ravel(weights), bias]


def gradient(states: int, steps: int, target: str) -> None:
    parameters, data = random_network(states), pairs(states, 4096)
    ours = partial(ff.energy_gradient, ff.Network(*parameters), *data, steps=steps)

    def theirs() -> tuple:
        return jax.block_until_ready(baselines.jax_energy(steps)(parameters, *data))

    agree(ours(), flat(*theirs()[1]))
    race(
        f"gradient, {states} states, T = {steps}, 4,096 samples",
        ours,
        {"jax_energy": theirs},
        target,
    )


def adam(samples: int = 3200, epochs: int = 100) -> None:
    parameters, (inputs, _) = random_network(2), pairs(2, samples)
    targets = np.tanh(inputs[:, ::-1])
    # The shuffles of train's seed 0. JAX is given them; train draws its own, and keeps a history.
    batches = np.random.default_rng(0).permuted(np.tile(np.arange(samples), (epochs, 1)), axis=1)
    network = ff.Network(*parameters)

    def ours() -> ff.Training:
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            return ff.train(
                network,
                inputs,
                targets,
                optimizer="adam",
                epochs=epochs,
                progress=False,
                learning_rate=1e-3,
            )

    def theirs() -> tuple:
        return jax.block_until_ready(
            baselines.jax_adam(2)(parameters, inputs, targets, batches.reshape(-1, 32))
        )

    agree(ours().history.energy[-1], baselines.jax_energy(2)(theirs(), inputs, targets)[0])
    race("Adam, 2 states, T = 2, 10,000 batches of 32", ours, {"jax_adam": theirs}, "2×, aim 4×")


def main() -> None:
    adam()
    gradient(8, 30, "2×, aim 4×")
    gradient(64, 10, "1×, aim 2×")
