# mgcv's p-values for the effect of d and for the interaction, for each replicate.
pvalues <- function(data) {
  fit <- mgcv::gam(
    y ~ s(a, bs = "cr") + s(b, bs = "cr") + s(c, bs = "cr") + s(d, bs = "cr") + ti(a, b),
    family = if (arguments$family == "gaussian") gaussian() else binomial(), data = data, method = "REML"
  )
  table <- summary(fit)$s.table
  data.frame(main = table["s(d)", "p-value"], interaction = table["ti(a,b)", "p-value"])
}
result <- do.call(rbind, unname(lapply(split(frames$data, frames$data$replicate), pvalues)))
