# Contrasts and slopes of one smooth term, from mgcv's prediction matrix.
family <- switch(arguments$family, bernoulli = binomial(), gamma = Gamma("log"),
                 negative_binomial = mgcv::nb(), get(arguments$family)())
data <- frames$data
fit <- mgcv::gam(as.formula(arguments$formula), family, data, method = "REML")
rows <- function(values) {
  new <- data[rep(1, length(values)), ]
  new[[arguments$x]] <- values
  predict(fit, new, type = "lpmatrix")
}
estimate <- function(matrix) {
  data.frame(mean = drop(matrix %*% coef(fit)), se = sqrt(rowSums(matrix %*% fit$Vc * matrix)))
}
step <- 1e-5 * diff(range(arguments$grid))
result <- list(
  contrasts = estimate(rows(arguments$a) - rows(arguments$b)),
  slopes = estimate((rows(arguments$grid + step) - rows(arguments$grid - step)) / (2 * step))
)
