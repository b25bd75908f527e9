# mgcv by REML, with a knot at every distinct value, where its cubic regression spline is the smoothing spline.
library(mgcv)
families <- list(gaussian = gaussian(), bernoulli = binomial(), poisson = poisson(),
                 gamma = Gamma("log"), negative_binomial = nb())
result <- Map(function(frame, spec) {
  smooths <- sprintf('s(%s, bs = "cr", k = %d)', c("x", "z"), c(length(unique(frame$x)), length(unique(frame$z))))
  formula <- reformulate(c(smooths, if (spec$random) 's(subject, bs = "re")'), "y")
  fit <- gam(formula, families[[spec$family]], frame, method = "REML")
  rows <- frame[seq(1, nrow(frame), arguments$stride), ]
  list(posterior = unname(lapply(predict(fit, rows, se.fit = TRUE), as.vector)),
       variance = if (spec$random) unname(fit$reml.scale / fit$sp[3]) else NA,
       dispersion = if (spec$family == "negative_binomial") 1 / fit$family$getTheta(TRUE) else NA)
}, frames, arguments$specs[names(frames)])
