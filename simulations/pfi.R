# Prints the PFI of a linear model by iml and by vip, a line each.
# Arguments: a CSV file with the target first, the number of training rows, the repeats, a seed.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
names(data)[1] <- "y"
training <- seq_len(as.integer(arguments[2]))
repeats <- as.integer(arguments[3])
set.seed(as.integer(arguments[4]))
model <- lm(y ~ ., data[training, ])
test <- data[-training, ]
features <- names(data)[-1]

predictor <- iml::Predictor$new(model, test[-1], y = test$y)
iml <- iml::FeatureImp$new(predictor, "mse", compare = "difference", n.repetitions = repeats)$results
vip <- vip::vi_permute(
  model, train = test[-1], target = test$y, nsim = repeats, smaller_is_better = TRUE,
  metric = \(truth, estimate) mean((truth - estimate)^2),
  pred_wrapper = \(object, newdata) predict(object, newdata)
)
cat(iml$importance[match(features, iml$feature)], "\n")
cat(vip$Importance[match(features, vip$Variable)], "\n")
