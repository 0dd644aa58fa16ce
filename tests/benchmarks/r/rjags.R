# Only the monitored quantities are stored, which favours JAGS.
models <- list(
  normal = list(monitored = "mu", code = "model {
    mu ~ dnorm(0, 2)
    tau ~ dgamma(9, 2)
    for (i in 1:length(y)) { y[i] ~ dnorm(mu, tau) }
  }"),
  pumps = list(monitored = c("alpha", "beta"), code = "model {
    alpha ~ dexp(1)
    beta ~ dgamma(0.1, 1)
    for (i in 1:length(y)) {
      theta[i] ~ dgamma(alpha, beta)
      y[i] ~ dpois(theta[i] * hours[i])
    }
  }"),
  `random-effects` = list(monitored = c("mu", "between", "within"), code = "model {
    mu ~ dnorm(0, 1.0E-4)
    between ~ dgamma(1, 0.1)
    within ~ dgamma(1, 0.1)
    for (j in 1:(max(group) + 1)) { effect[j] ~ dnorm(mu, between) }
    for (i in 1:length(y)) { y[i] ~ dnorm(effect[group[i] + 1], within) }
  }")
)

prepare <- function(workload, data) {
  spec <- models[[workload]]
  seed <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
  model <- jags.model(textConnection(spec$code), data, seed, n.adapt = 0, quiet = TRUE)
  function(warmup, draws) {
    # adapt() alone would skip the warm-up of a model that has nothing to tune.
    update(model, warmup, progress.bar = "none")
    adapt(model, 0, end.adaptation = TRUE)
    jags.samples(model, spec$monitored, draws, progress.bar = "none")
  }
}
