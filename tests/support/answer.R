# Answers each line of JSON on the standard input, in an empty workspace with only its package attached.
local({
  input <- file("stdin", "r")
  usual <- search()
  while (length(line <- readLines(input, 1))) {
    asked <- jsonlite::fromJSON(line, simplifyVector = FALSE)
    answer <- tryCatch({
      suppressMessages(library(asked$package, character.only = TRUE))
      assign("x", jsonlite::fromJSON(asked$inputs), globalenv())
      list(value = eval(parse(text = asked$script), globalenv()))
    }, packageNotFoundError = function(e) list(absent = conditionMessage(e)),
    error = function(e) list(error = conditionMessage(e)))
    rm(list = ls(globalenv()), envir = globalenv())
    for (name in setdiff(search(), usual)) detach(name, character.only = TRUE, force = TRUE)
    cat(jsonlite::toJSON(answer, digits = NA, auto_unbox = TRUE), "\n", sep = "")
    flush(stdout())
  }
})
