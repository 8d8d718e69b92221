# Learns the chance of a reward by the delta rule.
#
#   decisionsim sweep -m --command 'Rscript learner.R {rate} {seed}' rate=0.1,0.2 replicates=20

given <- commandArgs(trailingOnly = TRUE)
rate <- as.numeric(given[1])
set.seed(as.integer(given[2]))

value <- 0
for (reward in runif(50) < 0.7) value <- value + rate * (reward - value)
cat(sprintf('{"value": %.17g}\n', value))
