#!/bin/sh
# Usage: nightly.sh INPUT FOLDER DAY [OPTION...]
# Clusters the partition date=DAY of INPUT into FOLDER/DAY. It serves a night, a retry and a backfill
# alike: each run takes its ids from the last one that succeeded, whichever day that was for.
set -eu
input=$1 folder=$2 day=$3
shift 3
mkdir -p "$folder"

# One run at a time, or two could give one new id to different clusters.
exec 9>"$folder/.lock"
flock 9

if [ -L "$folder/latest" ]; then set -- "$@" --previous "$folder/latest"; fi
gridpeak run "$input" "$folder/$day" --filter "date=$day" --overwrite "$@"
ln -sfn "$day" "$folder/latest"
