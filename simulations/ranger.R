# Prints the shortest times of ranger() and of mlr3's learner, on one thread.
# Arguments: a CSV file with the target first, and the number of trees.
suppressMessages({library(mlr3); library(mlr3learners)})
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
trees <- as.integer(arguments[2])
type <- if (is.factor(data[[1]])) "classif" else "regr"
task <- get(paste0("as_task_", type))(data, target = names(data)[1])
learner <- lrn(paste0(type, ".ranger"), num.trees = trees, num.threads = 1, verbose = FALSE)
shortest <- function(call) min(replicate(4, system.time(call())[["elapsed"]]))
cat(
  shortest(\() ranger::ranger(x = data[-1], y = data[[1]], num.trees = trees, num.threads = 1, verbose = FALSE)),
  shortest(\() learner$train(task))
)
