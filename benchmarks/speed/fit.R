# Times one peer's fit plus standard errors, raising its basis size until its RMSE is within 5% of ours.
suppressMessages({ library(mgcv); library(gss) })
data <- frames$data
new <- frames$new
if (!is.null(data$subject)) { data$subject <- factor(data$subject); new$subject <- factor(new$subject, levels(data$subject)) }
bernoulli <- arguments$family == "bernoulli"
family <- if (bernoulli) binomial() else gaussian()

smooths <- function(k, crossed_k) {
  size <- function(names, k) pmin(k, sapply(names, function(name) length(unique(data[[name]]))))
  sapply(strsplit(arguments$terms, ":"), function(names) {
    if (length(names) == 1) return(sprintf("s(%s, bs = 'cr', k = %d)", names, size(names, k)))
    sprintf("ti(%s, k = c(%s))", toString(names), toString(size(names, crossed_k)))
  })
}

run <- function(k, crossed_k) {
  if (arguments$peer == "gss") {
    set.seed(1)
    formula <- reformulate(arguments$terms, "y")
    domains <- lapply(all.vars(formula)[-1], function(name) list("cubic", extendrange(c(data[[name]], new[[name]]))))
    names(domains) <- all.vars(formula)[-1]
    fit <- if (bernoulli) gssanova(formula, "binomial", domains, data) else ssanova(formula, domains, data)
    return(predict(fit, new, se.fit = TRUE)$fit)
  }
  extra <- gsub("K", k, as.character(arguments$extra), fixed = TRUE)
  formula <- reformulate(c(smooths(k, crossed_k), extra), "y")
  fit <- if (arguments$peer == "gam") gam(formula, family, data, method = "REML") else
    bam(formula, family, data, discrete = TRUE, nthreads = threads)
  predict(fit, new, se.fit = TRUE)$fit
}

timed <- function(...) {
  start <- Sys.time()
  fitted <- suppressWarnings(run(...))
  list(seconds = as.numeric(Sys.time() - start, units = "secs"), rmse = sqrt(mean((fitted - new$f)^2)))
}

threads <- 2
for (step in seq_along(arguments$sizes)) {
  k <- arguments$sizes[step]
  crossed_k <- arguments$crossed_sizes[step]
  result <- c(timed(k, crossed_k), k = k)
  if (arguments$peer == "gss" || !isTRUE(result$rmse > 1.05 * arguments$rmse)) break
}
# Short runs are repeated, and bam gets whichever thread count suits it.
for (threads in if (result$seconds < 0.3) rep(1:2, 10) else if (result$seconds < 1) rep(1:2, 2) else if (arguments$peer == "bam" && result$seconds < 15) 1) {
  result$seconds <- min(result$seconds, timed(k, crossed_k)$seconds)
}
