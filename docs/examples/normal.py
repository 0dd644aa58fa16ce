"""The mean and precision of a normal sample (Lange, Numerical Analysis for Statisticians, 26.3.2).

Prints posterior means, and saves normal_prior.png, normal_posterior.png and normal_traces.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import gibbskit as gk

x = np.array([0.318, 0.516, 0.715, 0.913, 1.062, 1.112, 1.261, 1.459, 1.558, 1.707])  # Synthetic
mu = gk.Normal("mu", mean=0, precision=2)
tau = gk.Gamma("tau", shape=9, scale=0.5)
model = gk.Model(gk.Normal("x", mean=mu, precision=tau, observed=x))
larger_model = gk.Model(gk.Normal("x", mean=mu, precision=tau, observed=np.tile(x, 10)))
print(model.explain())

figure, axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
gk.plot.prior(mu, ax=axes[0])
gk.plot.prior(tau, ax=axes[1])
gk.plot.joint(model, mu, tau, ax=axes[2])
figure.savefig("normal_prior.png", dpi=90)

# Without warm-up, the first draws show convergence from each initial value.
initial_values = [{"mu": m, "tau": t} for m, t in [(-3, 0.01), (4, 0.01), (-3, 12), (4, 12)]]
conjugate_fit = model.sample(warmup=0, init=initial_values, rng=1)
kernels = [gk.kernels.Metropolis(mu, width=0.4), gk.kernels.Metropolis(tau, width=0.6)]
metropolis_fit = model.sample(5000, warmup=0, kernels=kernels, init=initial_values, rng=1)
figure, axes = plt.subplots(2, 2, figsize=(9, 4), sharex=True, sharey="row", layout="constrained")
for column, title, fit in zip(
    axes.T, ["Conjugate", "Metropolis"], [conjugate_fit, metropolis_fit], strict=True
):
    gk.plot.trace(fit.isel(draw=slice(80)), ax=column)
    column[0].get_legend().remove()
    column[0].set_title(title)
figure.savefig("normal_traces.png", dpi=90)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharex=True, sharey=True, layout="constrained")
fits = {10: conjugate_fit, 100: larger_model.sample(warmup=0, init=initial_values, rng=1)}
print(f"\nThe sample mean is {x.mean():.4f}. The prior shrinks mu toward 0, less with more data.")
for ax, (row_count, fit) in zip(axes, fits.items(), strict=True):
    gk.plot.joint(fit, mu, tau, steps=4, ax=ax)
    ax.axvline(x.mean(), color="black", linestyle=":")
    ax.set_title(f"{row_count} rows")
    print(f"\n{row_count} rows:\n{fit.isel(draw=slice(100, None)).summary().round(3)}")
figure.savefig("normal_posterior.png", dpi=90)
