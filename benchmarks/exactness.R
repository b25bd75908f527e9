# gss's side of benchmarks/exactness.py and tests/reference/gss.py: a data set, projection ratios, or a fit.
library(gss)

# With a seed, gss draws its default number of knots.
fit_model <- function(frame, spec, seed = NULL) {
  if (!is.null(frame$grade)) frame$grade <- ordered(frame$grade)
  formula <- as.formula(paste("y ~", spec$formula))
  types <- lapply(spec$types, function(code) eval(parse(text = code)))
  for (name in all.vars(formula)[-1]) {
    # A name such as x_z stands for a matrix of those columns.
    if (is.null(frame[[name]])) frame[[name]] <- as.matrix(frame[strsplit(name, "_")[[1]]])
    if (is.numeric(frame[[name]]) && is.null(types[[name]])) types[[name]] <- spec$spline
  }
  call <- list(formula, type = types, data = frame, alpha = spec$alpha, seed = seed)
  if (is.null(seed)) call$id.basis <- seq_len(nrow(frame))
  if (!is.null(spec$weights)) call$weights <- frame[[spec$weights]]
  if (spec$family == "nbinomial") call$data$y <- cbind(frame$y, spec$size)
  if (spec$family == "gaussian") {
    do.call(ssanova, c(call, method = spec$method))
  } else {
    do.call(gssanova, c(call, family = spec$family))
  }
}

describe <- function(fit, stride) {
  labels <- fit$terms$labels[-1]
  rows <- fit$mf[seq(1, nrow(fit$mf), stride), ]
  posteriors <- lapply(c(list(fit$terms$labels), labels), function(include) {
    unname(predict(fit, rows, se.fit = TRUE, include = include))
  })
  # One row of each subspace's prior covariance tells which subspace it is, and its λ on any scale.
  covariances <- list()
  for (term in fit$terms[labels]) for (i in seq_len(term$nrk)) {
    some <- fit$mf[1:12, term$vlist]
    multiplier <- 10^(fit$theta[term$irk + i - 1] - fit$nlambda)
    covariances <- c(covariances, list(multiplier * term$rk$fun(some, some, i, term$rk$env, TRUE)[1, ]))
  }
  geometry <- summary(fit, diagnostics = TRUE)
  list(posteriors = posteriors, covariances = covariances, score = fit$score, scale = fit$varht,
       share = I(unname(geometry$pi)), kappa = I(unname(geometry$kappa)))
}

last_term_ratio <- function(seed) {
  fit <- fit_model(frames$data, arguments, seed)
  project(fit, head(fit$terms$labels[-1], -1))$ratio
}

result <- if (!is.null(arguments$dataset)) {
  Filter(Negate(is.matrix), get(data(list = arguments$dataset)))
} else if (!is.null(arguments$seeds)) {
  vapply(arguments$seeds, last_term_ratio, 0)
} else {
  describe(fit_model(frames$data, arguments), arguments$stride)
}
