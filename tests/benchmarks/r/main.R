# Rscript main.R PACKAGE WORKLOAD WARMUP DRAWS DATA_DIRECTORY RESULT_DIRECTORY
#
# PACKAGE.R defines prepare(), which compiles the model and returns the function to be timed.
# Unless that gives a named list of traces, it also defines traces() to extract them, untimed.
# Arrays are read and written as files of raw doubles.

arguments <- commandArgs(trailingOnly = TRUE)
names(arguments) <- c("package", "workload", "warmup", "draws", "data", "results")
arguments <- as.list(arguments)

traces <- identity
library(arguments$package, character.only = TRUE)
source(file.path("tests", "benchmarks", "r", paste0(arguments$package, ".R")))

data <- sapply(list.files(arguments$data), simplify = FALSE, function(name) {
  path <- file.path(arguments$data, name)
  readBin(path, "double", file.size(path) / 8)
})

set.seed(1)
run <- prepare(arguments$workload, data)
time <- system.time(fit <- run(as.integer(arguments$warmup), as.integer(arguments$draws)))
results <- traces(fit)
results$seconds <- time[["user.self"]] + time[["sys.self"]]

for (name in names(results)) {
  writeBin(as.double(results[[name]]), file.path(arguments$results, name))
}
