# Times mgcv on the mortality model, with the family effect as a whitened random design.
suppressMessages(library(mgcv))
data <- as.list(frames$data)
n <- length(data$deathage)
relationship <- matrix(0, n, n)
relationship[cbind(frames$kinship$row, frames$kinship$column) + 1] <- 2 * frames$kinship$phi
start <- Sys.time()
data$root <- t(chol(relationship))
fit <- bam(deathage ~ s(baseage) + s(edu) + ti(baseage, edu) + s(bmi) + smoke + root,
           data = data, paraPen = list(root = list(diag(n))), method = "fREML")
result <- list(seconds = as.numeric(Sys.time() - start, units = "secs"), ratio = 1 / fit$sp[[1]])
