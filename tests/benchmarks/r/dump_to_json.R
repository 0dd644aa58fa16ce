# Rscript dump_to_json.R FILE: print the arrays of an R dump file as JSON, in column-major order.

format_list <- function(items) paste0("[", paste(items, collapse = ","), "]")
format_array <- function(name, values) {
  sprintf(
    '"%s": {"shape": %s, "row_names": %s, "values": %s}',
    name,
    format_list(if (is.null(dim(values))) length(values) else dim(values)),
    format_list(sprintf('"%s"', rownames(values))),
    format_list(ifelse(is.na(values), "NaN", sprintf("%.17g", as.double(values))))
  )
}

arrays <- new.env()
sys.source(commandArgs(trailingOnly = TRUE), arrays)
cat("{", paste(mapply(format_array, ls(arrays), mget(ls(arrays), arrays)), collapse = ","), "}\n")
