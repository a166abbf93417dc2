# The authors' step: one Mclust call for each of the 45 features, a line of values each.
# Prints the median seconds of three runs, then the 45 K values.
suppressMessages(library(mclust))
mclust.options(subset = Inf)
features <- lapply(strsplit(readLines(commandArgs(TRUE)[1]), " "), as.numeric)
seconds <- numeric(3)
for (run in 1:3) {
  seconds[run] <- system.time(
    k <- sapply(features, function(values) {
      Mclust(values, G = 1:5, verbose = FALSE)$G
    })
  )[["elapsed"]]
}
cat(median(seconds), k)
