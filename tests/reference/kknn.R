# Writes kknn.json. Run it in this folder: Rscript kknn.R
data = read.csv("data_mixed.csv", stringsAsFactors = TRUE)
data$x2 = cut(data$x2, c(-Inf, -1, -0.5, 0, 1, 8, Inf), labels = FALSE)
data$x2 = factor(data$x2, levels = 1:6, ordered = TRUE)
test = seq(1, nrow(data), 3)
cases = expand.grid(distance = 1:2, scale = c(TRUE, FALSE))
library(kknn)
jsonlite::write_json(lapply(seq_len(nrow(cases)), function(i) c(cases[i, ], list(
  response = fitted(kknn(y ~ ., data[-test, ], data[test, ], distance = cases$distance[i], scale = cases$scale[i]))
))), "kknn.json", auto_unbox = TRUE, digits = 12)
