# The RMSE of gss and of mgcv on the link scale, for each replicate.
gaussian_data <- arguments$family == "gaussian"
errors <- function(data) {
  set.seed(1)
  formula <- y ~ a * b + c + d
  spline <- if (gaussian_data) gss::ssanova(formula, data = data) else gss::gssanova(formula, "binomial", data = data)
  k <- if (nrow(data) > 1000) 20 else 10
  additive <- mgcv::gam(
    y ~ s(a, bs = "cr", k = k) + s(b, bs = "cr") + s(c, bs = "cr", k = k) + s(d, bs = "cr") + ti(a, b),
    family = if (gaussian_data) gaussian() else binomial(), data = data, method = "REML"
  )
  rmse <- function(fit) sqrt(mean((predict(fit, data) - data$true_linear)^2))
  data.frame(gss = rmse(spline), mgcv = rmse(additive))
}
result <- do.call(rbind, unname(lapply(split(frames$data, frames$data$replicate), errors)))
