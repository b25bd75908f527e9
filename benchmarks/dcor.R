# energy's distance correlation for each pair of frames, and the time that it takes.
# Frames named in arguments$distances hold distance matrices. With no permutations, only the statistic is timed.
blocks <- lapply(frames, function(frame) as.matrix(frame) + 0)
for (name in arguments$distances) blocks[[name]] <- as.dist(blocks[[name]])

one_pair <- function(x, y) {
  if (arguments$permutations == 0) return(energy::dcor(blocks[[x]], blocks[[y]]))
  unname(energy::dcor.test(blocks[[x]], blocks[[y]], R = arguments$permutations)$statistic)
}

loadNamespace("energy")
timed <- Map(function(x, y) {
  start <- Sys.time()
  statistic <- one_pair(x, y)
  c(statistic, as.numeric(Sys.time() - start, units = "secs"))
}, arguments$x, arguments$y)
result <- list(dcor = I(unname(sapply(timed, `[`, 1))), seconds = I(unname(sapply(timed, `[`, 2))))
