# For each table, mgcv's edf and its linear predictor at the held-out rows, or its error.
fitted <- function(name) {
  data <- frames[[name]]
  model <- arguments$models[[name]]
  family <- if (model$family == "poisson") quasipoisson() else gaussian()
  tryCatch(
    {
      fit <- mgcv::gam(as.formula(model$formula), family, data[data$held_out == 0, ], method = "REML")
      list(edf = sum(fit$edf), linear = as.numeric(predict(fit, data[data$held_out == 1, ])))
    },
    error = function(error) list(error = conditionMessage(error))
  )
}
result <- sapply(names(frames), fitted, simplify = FALSE)
