"""Annotations for values that are floats or arrays in formulas, but accept other input types.

A hyperparameter may be given as a variable or a list, and a density also works on arrays. A union
with `Any` lets a type checker accept those, and still check formulas as if on the plain type.
"""

from typing import Any

import numpy as np

Number = float | Any
Array = np.ndarray | Any
