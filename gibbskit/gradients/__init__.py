"""Log densities and their gradients, as fused passes over arrays.

`lowering` translates expressions to a small graph of array `nodes`, `adjoints` extends that graph
by reverse-mode differentiation, and `schedule` fuses it into the steps that a `Tape` runs.
"""
