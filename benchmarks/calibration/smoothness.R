# The squared error of each of mgcv's three curves, with an ample basis and with its adaptive one.
family <- if (arguments$family == "gaussian") gaussian() else binomial()
errors <- function(data) {
  squares <- function(basis, k) {
    terms <- sprintf("s(x%d, bs = '%s', k = %d)", 0:2, basis, k)
    model <- reformulate(terms, "y")
    fit <- tryCatch(
      if (nrow(data) > 5000) mgcv::bam(model, family, data, discrete = TRUE) else mgcv::bam(model, family, data),
      error = function(e) NULL
    )
    if (is.null(fit)) return(rep(NA, 3))
    curves <- scale(predict(fit, data, type = "terms", discrete = FALSE), scale = FALSE)
    colMeans((curves - data[c("f0", "f1", "f2")])^2)
  }
  k <- if (nrow(data) > 5000) 40 else if (nrow(data) > 500) 30 else 20
  data.frame(mgcv = squares("cr", k), adaptive = squares("ad", k))
}
result <- do.call(rbind, unname(lapply(split(frames$data, frames$data$replicate), errors)))
