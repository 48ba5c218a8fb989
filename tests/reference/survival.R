# Writes survival.json. Run it from this folder: Rscript survival.R
library(mlr3)
library(mlr3proba)

task = tsk("lung")
train = which(seq_len(task$nrow) %% 3 != 0)
test = setdiff(seq_len(task$nrow), train)
settings = list(
  list("surv.cindex"),
  list("surv.cindex", weight_meth = "G2"),
  list("surv.cindex", weight_meth = "G2", t_max = 400),
  list("surv.cindex", weight_meth = "G", p_max = 0.5),
  list("surv.cindex", weight_meth = "S", tiex = 0.2),
  list("surv.cindex", weight_meth = "SG"),
  list("surv.graf"),
  list("surv.graf", t_max = 400),
  list("surv.graf", p_max = 0.5),
  list("surv.graf", times = c(100, 183.5, 365, 500)),
  list("surv.graf", times = 365, integrated = FALSE)
)
learners = list(
  list("surv.coxph"), list("surv.coxph", ties = "breslow"), list("surv.kaplan")
)
cases = lapply(learners, function(own) {
  learner = do.call(lrn, own)$train(task, train)
  prediction = learner$predict(task, test)
  scores = lapply(settings, function(each) {
    score = prediction$score(do.call(msr, each), task = task, train_set = train)
    list(key = each[[1]], values = each[-1], score = unname(score))
  })
  curves = unname(t(prediction$distr[1:5]$survival(c(100, 365, 600))))
  list(key = own[[1]], values = own[-1], scores = scores, curves = curves)
})

# The sizes of ranger's trees and its predictions, over 60 seeds.
data = as.data.frame(task$data())
forests = sapply(1:60, function(seed) {
  fit = ranger::ranger(survival::Surv(time, status) ~ ., data[train, ], seed = seed)
  predicted = predict(fit, data[test[1:5], ])
  at = findInterval(365, predicted$unique.death.times)
  c(mean(lengths(fit$forest$split.varIDs)), predicted$survival[, at], rowSums(predicted$chf))
})
means = rowMeans(forests)
ranger = list(nodes = means[1], survival_365 = means[2:6], crank = means[7:11])
jsonlite::write_json(
  list(cases = cases, ranger = ranger), "survival.json", auto_unbox = TRUE, digits = NA
)
