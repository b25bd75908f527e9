# nlme by REML, with errors that are AR(1) in time.
library(nlme)
result <- Map(function(frame, spec) {
  errors <- (if (spec$whole) corAR1 else corCAR1)(form = ~ time | series)
  variances <- if (spec$weighted) varFixed(~ I(1 / w))
  fit <- if (spec$random) {
    lme(y ~ x + time, frame, ~ 1 | series, errors, variances)
  } else {
    gls(y ~ x + time, frame, errors, variances)
  }
  table <- unname(summary(fit)$tTable)
  list(params = table[, 1], bse = table[, 2], scale = fit$sigma^2,
       ar1 = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)))
}, frames, arguments$specs[names(frames)])
