# The galaxies model. rDPGibbs always has hyperpriors, so narrow ranges fix their values.
prepare <- function(workload, data) {
  make_narrow_range <- function(value) value * c(1, 1 + 1e-6)
  # The concentration's range is given as a number of clusters; this one maps to 1.
  harmonic <- log(length(data$y)) - digamma(1)
  cluster_count <- uniroot(function(k) digamma(k) - log(harmonic), c(1, 20), tol = 1e-10)$root
  clusters <- make_narrow_range(cluster_count)
  prior <- list(
    # The precision is Gamma(nu / 2, nu * v / 2), and a is the strength. nulim bounds log(nu).
    lambda_hyper = list(
      alim = make_narrow_range(0.1), nulim = make_narrow_range(log(4)), vlim = make_narrow_range(1)
    ),
    Prioralpha = list(Istarmin = clusters[1], Istarmax = clusters[2], power = 0.8)
  )
  y <- matrix(data$y - 20)  # the prior mean is fixed at 0
  function(warmup, draws) {
    # Fixed values need no fine grid, and a coarse one is faster.
    mcmc <- list(R = warmup + draws, nprint = 0, SCALE = FALSE, gridsize = 2)
    fit <- rDPGibbs(Prior = prior, Data = list(y = y), Mcmc = mcmc)
    list(K = tail(as.vector(fit$Istardraw), draws))
  }
}
