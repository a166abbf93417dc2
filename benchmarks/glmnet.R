# Times cv.glmnet on a table of doubles whose last columns are months, death and fold.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[2])
table <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), rows, byrow = TRUE)
p <- ncol(table) - 3
y <- survival::Surv(table[, p + 1], table[, p + 2])
run <- function() cv.glmnet(table[, 1:p], y, family = "cox", foldid = table[, p + 3] + 1)
times <- replicate(if (rows < 1000) 5 else 1, system.time(fit <<- run())[["elapsed"]])
cat(median(times), fit$lambda.min)
