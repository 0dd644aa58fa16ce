"""Compares accident counts with and without the Swedish speed limit, and saves traffic.png."""

import gibbskit as gk

traffic = gk.datasets.traffic()
family = gk.PoissonGamma(shape=2, rate=0.1)
process = gk.DirichletProcess(concentration=1)
limit = gk.Mixture("limit", family, process, observed=traffic.accidents[traffic.limit == "yes"])
no_limit = gk.Mixture(
    "no limit", family, process, observed=traffic.accidents[traffic.limit == "no"]
)
fit = gk.Model(limit, no_limit).sample(rng=1)

probability_less = fit.predictive(limit).probability_less(fit.predictive(no_limit), per_draw=True)
# Batches this long are nearly independent.
batch_means = probability_less.reshape(40, -1).mean(axis=1)
print(
    "P(a day with the limit has fewer accidents than a day without) = "
    f"{probability_less.mean():.4f} (Monte Carlo error {batch_means.std(ddof=1) / 40**0.5:.4f})"
)

ax = gk.plot.predictive(fit)
ax.set(xlabel="accidents in a day", title="Swedish roads, 1961 and 1962")
ax.figure.savefig("traffic.png")
print("Saved traffic.png")
