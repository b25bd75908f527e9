# A loop of gam over the columns of frames$responses, with the tests of its terms.
suppressMessages(library(mgcv))
data <- frames$data
one <- function(y) {
  data$y <- y
  family <- if (arguments$family == "gaussian") gaussian() else nb()
  summary(gam(as.formula(arguments$formula), data = data, family = family, method = "REML"))$s.pv
}
invisible(one(frames$responses[[1]]))  # The first call loads code.
spent <- system.time(lapply(frames$responses, one))
result <- list(seconds = spent[["user.self"]] + spent[["sys.self"]])
