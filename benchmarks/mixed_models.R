# lme4's REML fit: the coefficients, their standard errors, a subject's covariance and the residual variance.
suppressMessages(library(lme4))
fit <- lmer(as.formula(arguments$formula), frames$data, control = lmerControl(optimizer = "bobyqa"))
result <- list(params = unname(fixef(fit)), bse = unname(sqrt(diag(as.matrix(vcov(fit))))),
               covariance = c(VarCorr(fit)[[1]]), scale = sigma(fit)^2)
