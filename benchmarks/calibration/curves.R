# How far mgcv's difference of two groups reaches, in half-widths of its 95% simultaneous band.
reach <- function(data) {
  set.seed(1)
  data$group <- as.ordered(data$g)
  fit <- suppressWarnings(mgcv::gam(
    y ~ group + s(x) + s(x, by = group) + s(x, subject, bs = "fs", m = 1),
    data = data, method = "REML"
  ))
  rows <- function(level) {
    grid <- data.frame(x = seq(0, 1, length.out = 100), group = level, subject = data$subject[1])
    predict(fit, grid, type = "lpmatrix")
  }
  contrast <- rows("a") - rows("b")
  se <- sqrt(rowSums(contrast %*% fit$Vp * contrast))
  used <- colSums(abs(contrast)) > 0
  errors <- contrast[, used] %*% t(mgcv::rmvn(2000, numeric(sum(used)), fit$Vp[used, used])) / se
  data.frame(reach = max(abs(contrast %*% coef(fit)) / se) / unname(quantile(apply(abs(errors), 2, max), 0.95)))
}
result <- do.call(rbind, unname(lapply(split(frames$data, frames$data$replicate), reach)))
