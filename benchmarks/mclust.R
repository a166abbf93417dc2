# The authors' step: one Mclust call for each of the 45 features, a line of values each.
# Prints the median seconds of as many runs as its second argument says, then the 45 K values.
suppressMessages(library(mclust))
mclust.options(subset = Inf)
features <- lapply(strsplit(readLines(commandArgs(TRUE)[1]), " "), as.numeric)
seconds <- numeric(as.integer(commandArgs(TRUE)[2]))
for (run in seq_along(seconds)) {
  seconds[run] <- system.time(
    k <- sapply(features, function(values) {
      Mclust(values, G = 1:5, verbose = FALSE)$G
    })
  )[["elapsed"]]
}
cat(median(seconds), k)
