# Rscript jags_traces.R MODEL DATA INIT MODULES MONITORED CHAINS WARMUP DRAWS SECONDS OUTPUT
#
# Warm-up ends after WARMUP iterations or a quarter of SECONDS, and sampling after DRAWS iterations
# or the rest of SECONDS. Each entry's trace is written as raw doubles, chain after chain.

arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c(
  "model", "data", "init", "modules", "monitored", "chains", "warmup", "draws", "seconds", "output"
)
arguments[6:9] <- lapply(arguments[6:9], as.numeric)
MIN_WARMUP <- 20
MIN_DRAWS <- 50
MAX_STORED_VALUES <- 2e7

split_words <- function(text) strsplit(text, " ")[[1]]
get_cpu_seconds <- function() sum(proc.time()[c("user.self", "sys.self")])
read_dump <- function(path) {
  values <- new.env()
  if (nzchar(path)) sys.source(path, values)
  as.list(values)
}

library(rjags)
for (module in split_words(arguments$modules)) load.module(module)
monitored <- split_words(arguments$monitored)
data <- read_dump(arguments$data)
# Some classic examples give initial values to deterministic nodes, which rjags rejects.
code <- paste(readLines(arguments$model, warn = FALSE), collapse = "\n")
is_stochastic <- function(name) grepl(paste0("\\b", name, "\\s*(\\[[^]]*\\])?\\s*~"), code, perl = TRUE)
init <- read_dump(arguments$init)
init <- init[vapply(names(init), is_stochastic, TRUE)]
inits <- lapply(seq_len(arguments$chains), function(chain) {
  c(init, list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = chain))
})

start <- get_cpu_seconds()
model <- jags.model(arguments$model, data, inits, arguments$chains, n.adapt = 0, quiet = TRUE)
compile_seconds <- get_cpu_seconds() - start

start <- get_cpu_seconds()
warmup <- 0
repeat {
  batch_size <- min(max(MIN_WARMUP, warmup %/% 4), arguments$warmup - warmup)
  update(model, batch_size, progress.bar = "none")
  warmup <- warmup + batch_size
  seconds <- get_cpu_seconds() - start
  if (warmup >= arguments$warmup || seconds > arguments$seconds / 4) break
}
invisible(adapt(model, 0, end.adaptation = TRUE))

draws <- min(arguments$draws, max(MIN_DRAWS, floor((arguments$seconds - seconds) * warmup / seconds)))
entry_count <- coda::nvar(coda.samples(model, monitored, 1, progress.bar = "none"))
thin <- ceiling(draws * entry_count * arguments$chains / MAX_STORED_VALUES)
start <- get_cpu_seconds()
samples <- jags.samples(model, monitored, draws, thin, progress.bar = "none")
seconds <- seconds + get_cpu_seconds() - start

write_doubles <- function(name, values) writeBin(as.double(values), file.path(arguments$output, name))
write_doubles("seconds", seconds)
write_doubles("compile_seconds", compile_seconds)
write_doubles("chain_count", arguments$chains)
for (name in names(samples)) {
  shape <- head(dim(samples[[name]]), -2) # the last two axes are iteration and chain
  traces <- matrix(samples[[name]], prod(shape))
  indices <- apply(arrayInd(seq_len(prod(shape)), shape), 1, paste, collapse = ",")
  entries <- if (prod(shape) == 1) name else paste0(name, "[", indices, "]")
  for (row in seq_along(entries)) write_doubles(entries[row], traces[row, ])
}
