"""Every number behind the figures. A reader who has the paper's own can put them in here."""

import numpy as np

import fuzzyfrac as ff

# Figures 3 and 4.

# The paper's: the axes, and the levels r = 0, 0.01, …, 1.
STEPS, LEVELS = 35, 101
AXES = {"x1": (0.0, 3.5), "x2": (-3.0, 3.0)}
# STAND-INS, chosen to fill those axes. The paper gives its own on page 619.
NETWORK = ff.Network(
    weights=[[0.8, 0.1], [-0.1, 0.9]], bias=[0.2, 0.1], order=[0.3, 0.25], activation="tanh"
)
START = [ff.triangular(0.1, 0.5, 0.9), ff.triangular(-0.5, 0.0, 0.5)]

# Section 5.2 and Figure 6.

# The paper's: the trained weights, T = 2, the sample s = 365, and the series' first component.
PUBLISHED = ff.Network(
    weights=[[0.9662264009849, -0.0067547002337], [-0.0067547423047, 0.9662262855277]],
    bias=[0.007754739375402, 0.007754742992966],
    order=[0.1506754746276, 0.0993245241422],
    activation="tanh",  # STAND-IN.
)
TRAINING_STEPS, SAMPLE = 2, 365
# STAND-INS: the series' length and second component, the split, and the input's spreads.
TIMES = np.arange(1001)
SERIES = np.column_stack([np.cos(0.02 * TIMES), 0.5 * np.sin(0.03 * TIMES)])
TEST_FRACTION, SEED = 0.2, 0
INPUT_SPREAD = 0.1
