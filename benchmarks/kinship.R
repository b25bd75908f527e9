# kinship2's coefficients and time, on frames$pedigree or else on its own minnbreast data.
suppressPackageStartupMessages(library(kinship2))
people <- frames$pedigree
if (is.null(people)) {
  data(minnbreast)
  people <- with(minnbreast, data.frame(person = id, father = fatherid, mother = motherid,
                                        family = famid, sex = sex))
}
build <- function() with(people, pedigree(person, father, mother, sex, famid = family))
best_time <- function(call) min(replicate(arguments$repeats, system.time(call())[["elapsed"]]))
families <- build()
phi <- kinship(families)
entries <- Matrix::summary(Matrix::triu(phi))
ids <- as.integer(rownames(phi))
result <- list(
  people = people,
  pairs = data.frame(first = ids[entries$i], second = ids[entries$j], phi = entries$x)[entries$x != 0, ],
  pedigree_seconds = best_time(build),
  kinship_seconds = best_time(function() kinship(families))
)
