#!/usr/bin/env bash
# Tunes a workload as a job array, with a database for each task, and then merges them:
#   job=$(sbatch --parsable examples/slurm/array.sbatch kernels.toml)
#   sbatch --dependency=afterany:$job --wrap 'tiletune db merge shard-*.db --db tuning.db'
#SBATCH --job-name=tiletune
#SBATCH --array=0-7
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --time=00:30:00
#SBATCH --signal=B:TERM@30
#SBATCH --requeue
set -euo pipefail

# The count is written out, so that submitting one task again (--array=3) gives it the same share.
shards=8
exec tiletune tune "${1:?give a workload file}" --shard "$SLURM_ARRAY_TASK_ID/$shards" --db "shard-$SLURM_ARRAY_TASK_ID.db"
