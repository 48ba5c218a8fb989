# Writes learners.json and the data sets real_*.csv.gz. Run it in this folder: Rscript learners.R
suppressMessages({library(mlr3); library(mlr3learners); library(mlr3data); library(jsonlite)})
lgr::get_logger("mlr3")$set_threshold("warn")

from = function(name) get(data(list = name, package = "mlbench"))
titanic = c("survived", "age", "embarked", "fare", "parch", "pclass", "sex", "sib_sp")
tasks = list(
  ames = tsk("ames_housing"),
  ozone = as_task_regr(subset(from("Ozone"), !is.na(V4)), "V4"),
  titanic = as_task_classif(tsk("titanic")$data(1:891, titanic), "survived"),
  votes = as_task_classif(from("HouseVotes84"), "Class"),
  soybean = as_task_classif(from("Soybean"), "Class")
)
types = lapply(setNames(nm = names(tasks)), function(name) {
  data = tasks[[name]]$data()
  write.csv(data, gzfile(sprintf("real_%s.csv.gz", name)), row.names = FALSE, na = "")
  lapply(Filter(is.factor, data), function(x) list(levels = I(levels(x)), ordered = is.ordered(x)))
})
for (key in c("penguins", "german_credit", "california_housing", "breast_cancer")) tasks[[key]] = tsk(key)
tasks$titanic_complete = tasks$titanic$clone()$select(c("fare", "parch", "pclass", "sex", "sib_sp"))

# Counting from 0, every third row is for testing, and row i has the weight 1 + i mod 4.
prepare = function(case) {
  data = as.data.frame(tasks[[case$task]]$data())
  if (case$task == "california_housing") data = data[1:3000, ]
  if (case$complete) data = data[colMeans(is.na(data)) < 0.2]
  if (case$complete) data = droplevels(na.omit(data))
  target = names(data)[1]
  make = if (is.factor(data[[1]])) as_task_classif else as_task_regr
  i = seq_len(nrow(data)) - 1
  if (isTRUE(case$weighted)) data$weight = 1 + i %% 4
  task = make(data, target)
  if (isTRUE(case$weighted)) task$set_col_roles("weight", roles = "weights_learner")
  list(task = task, train = which(i %% 3 > 0), test = which(i %% 3 == 0))
}
learner_for = function(name, task, values, votes = FALSE) {
  type = if (task$task_type == "classif" && !votes) "prob" else "response"
  do.call(lrn, c(paste0(task$task_type, ".", name), predict_type = type, values))
}
case = function(task, ..., weighted = FALSE, votes = FALSE, complete = FALSE) {
  list(task = task, values = list(...), weighted = weighted, votes = votes, complete = complete)
}
real = c("ames", "ozone", "california_housing", "titanic", "votes", "german_credit", "penguins", "soybean")

rpart_case = function(case) {
  p = prepare(case)
  learner = learner_for("rpart", p$task, case$values)$train(p$task, p$train)
  # The test rows as they are, and again with every fifth cell missing, along diagonals.
  holed = rows = as.data.frame(p$task$data(p$test, p$task$feature_names))
  for (j in seq_along(holed)) holed[(seq_along(p$test) + j) %% 5 == 0, j] = NA
  prediction = learner$predict_newdata(rbind(rows, holed))
  values = unname(as.matrix(if (p$task$task_type == "regr") prediction$response else prediction$prob))
  keys = apply(values, 1, paste, collapse = " ")
  c(case, list(distinct = values[!duplicated(keys), , drop = FALSE], which = match(keys, unique(keys)) - 1,
               importance = as.list(learner$importance())))
}
rpart = lapply(c(
  lapply(real, case),
  lapply(real, case, cp = 0.003),
  lapply(real, case, weighted = TRUE),
  lapply(real, case, usesurrogate = 1, surrogatestyle = 1),
  lapply(real, case, usesurrogate = 0, maxsurrogate = 3, minbucket = 10, maxdepth = 3)
), rpart_case)

n_seeds = 30
ranger_case = function(case) {
  p = prepare(case)
  case$values = modifyList(list(num.trees = 50, importance = "permutation"), case$values)
  runs = sapply(seq_len(n_seeds), function(seed) {
    set.seed(seed)
    learner = learner_for("ranger", p$task, case$values, case$votes)$train(p$task, p$train)
    model = if (is.null(learner$model$forest)) learner$model$model else learner$model
    measure = if (p$task$task_type == "regr") "regr.mse" else if (case$votes) "classif.ce" else "classif.mbrier"
    rows = p$task$data(p$test)
    loss_of = function(rows) unname(suppressWarnings(learner$predict_newdata(rows))$score(msr(measure)))
    loss = loss_of(rows)
    # With missing values ranger's own importance is wrong, so the test rows are shuffled instead.
    importance = if (!any(p$task$missings() > 0)) learner$importance() else sapply(p$task$feature_names, function(name) {
      loss_of(data.table::set(data.table::copy(rows), j = name, value = sample(rows[[name]]))) - loss
    })
    c(.nodes = mean(lengths(model$forest$split.varIDs)), .loss = loss, importance[p$task$feature_names])
  })
  c(case, list(mean = as.list(signif(rowMeans(runs), 6)), sd = as.list(signif(apply(runs, 1, sd), 4))))
}
ranger = lapply(c(
  lapply(real, case, complete = TRUE),
  lapply(c("ames", "ozone", "titanic", "votes", "penguins", "soybean"), case),
  lapply(1:5, function(mtry) case("titanic_complete", mtry = mtry)),
  lapply(c(1, 3, 6, 9), function(mtry) case("breast_cancer", mtry = mtry, votes = TRUE)),
  lapply(c("ozone", "german_credit", "penguins"), case, importance = "impurity", complete = TRUE),
  lapply(c("ozone", "german_credit"), case, weighted = TRUE, complete = TRUE),
  list(
    case("soybean", votes = TRUE, complete = TRUE),
    case("ozone", respect.unordered.factors = "order", complete = TRUE),
    case("ozone", splitrule = "extratrees", respect.unordered.factors = "ignore", complete = TRUE),
    case("soybean", respect.unordered.factors = "order", complete = TRUE),
    case("soybean", respect.unordered.factors = "partition", complete = TRUE),
    case("german_credit", respect.unordered.factors = "order"),
    case("german_credit", respect.unordered.factors = "partition"),
    case("german_credit", splitrule = "extratrees"),
    case("titanic_complete", splitrule = "extratrees", num.random.splits = 3),
    case("titanic_complete", importance = "impurity_corrected"),
    case("titanic_complete", scale.permutation.importance = TRUE),
    case("ozone", replace = FALSE, min.bucket = 4, max.depth = 5, complete = TRUE),
    case("ozone", sample.fraction = 0.5, min.node.size = 20, complete = TRUE)
  )
), ranger_case)

# nnet from given weights: the k-th is 0.7 sin(k).
nnet = lapply(c("regr", "binary", "multiclass"), function(name) {
  data = read.csv(sprintf("data_%s.csv", name), stringsAsFactors = TRUE)
  n_outputs = if (name == "multiclass") nlevels(data$y) else 1
  start = 0.7 * sin(seq_len(3 * ncol(data) + 4 * n_outputs))
  extra = if (name == "regr") list(linout = TRUE)
  fit = do.call(nnet::nnet, c(list(y ~ ., data, size = 3, decay = 0.01, maxit = 20, Wts = start, trace = FALSE), extra))
  list(data = name, weights = fit$wts)
})

write_json(list(types = types, rpart = rpart, n_seeds = n_seeds, ranger = ranger, nnet = nnet),
           "learners.json", auto_unbox = TRUE, digits = 12)
