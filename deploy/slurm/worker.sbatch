#!/bin/bash
# Lends part of a node to a Sandgate broker until its time is up. Each array task is one worker:
#
#   export SANDGATE_BROKER=tls+tcp://a.example.org:7700,tls+tcp://b.example.org:7700
#   export SANDGATE_CA_FILE=$HOME/sandgate/ca.pem
#   sbatch --array=1-20 worker.sbatch "$HOME/sandgate/worker.token"
#
# Arguments after the token's file go to 'sandgate worker'.
#
#SBATCH --job-name=sandgate-worker
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
# Only this script gets the signal (B:), so that jobs can finish while the worker drains.
#SBATCH --signal=B:TERM@120
set -eu

: "${SANDGATE_BROKER:?Set it to the addresses of your brokers}"
token_file=${1:?Name the file that holds a worker token}
shift

# Home folders are shared between nodes, and too slow for sandboxes.
scratch=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/sandgate-XXXXXX")
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT

sandgate worker --token-file "$token_file" --scratch "$scratch" \
    --slots "${SLURM_CPUS_PER_TASK:-1}" --drain-time 90s "$@" &
worker=$!
trap 'kill -TERM "$worker"' TERM INT

# A signal ends the first wait early. Bash remembers the worker's status for the second.
wait "$worker" || true
wait "$worker"
