# A site profile. Copy it to ~/.config/decisionsim/backend/mysite.yaml and edit it; then
#   decisionsim sweep -m ... backend=mysite
# Any key can still be changed for one command, as in backend.time=30m.
name: slurm

partition: null # null leaves each of these four to the site's default; `sinfo` lists partitions
account: null
qos: null
constraint: null

# A job that reaches its limit stores its work and requeues itself, so a short limit loses
# nothing and is scheduled sooner. Give a unit: 90m, 4h, 1d12h.
time: 1h

# One worker runs on each CPU. On a partition that gives whole nodes, ask for all of a node's.
cpus_per_task: 1
memory: null # of a job, such as 4G; null follows the dry run, or the cells run so far

# The most jobs, which the site's limits may lower. null follows the dry run, or the cells run so
# far; without either it is 32.
array_size: null
throttle: null # how many of them may run at once

# Shell lines that each job runs first. Jobs use the Python that submitted them.
setup: []
#  - module load gcc
#  - export DECISIONSIM_CACHE_DIR=$TMPDIR/decisionsim  # if nodes cannot write to your home

# The command that starts Python on a node, such as: apptainer exec /images/lab.sif python
python: null

# Further options for sbatch.
sbatch: []
#  - --mail-type=FAIL
