# Times lme4, with natural splines as fixed effects. A pedigree enters as a root of its relationship matrix.
suppressMessages({ library(lme4); library(splines); library(Matrix) })
data <- frames$data
start <- Sys.time()
if (is.null(frames$descent)) {
  fit <- lmer(as.formula(arguments$formula), data)
} else {
  control <- lmerControl(check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore", calc.derivs = FALSE)
  parts <- lFormula(as.formula(arguments$formula), data, control = control)
  n <- nrow(data)
  child <- rep(seq_len(n), 2)
  parent <- c(data$sire, data$dam)
  halves <- sparseMatrix(child[parent > 0], parent[parent > 0], x = 0.5, dims = c(n, n))
  parts$reTrms$Zt <- t(solve(tril(Diagonal(n) - halves), Diagonal(x = sqrt(frames$descent$new_variance))))
  parts$reTrms$Zt <- as(parts$reTrms$Zt, "generalMatrix")
  criterion <- do.call(mkLmerDevfun, parts)
  fit <- mkMerMod(environment(criterion), optimizeLmer(criterion, calc.derivs = FALSE), parts$reTrms, parts$fr)
}
result <- list(seconds = as.numeric(Sys.time() - start, units = "secs"), variances = as.data.frame(VarCorr(fit))$vcov)
