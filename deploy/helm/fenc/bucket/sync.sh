#!/bin/sh
# Keeps a model repository in step with a bucket. It runs in rclone's image, whose shell is BusyBox.
#
# Usage: sync.sh once|follow SOURCE REPOSITORY SECONDS SECRET_FOLDER [METRICS_ADDRESS]
#
# `rclone sync` would show the server one file at a time, and would copy a half-done upload or an
# empty listing faithfully. Here each round lists the bucket and downloads what has changed to a
# hidden folder. A model's files are renamed into place together, once the next round has found
# them unchanged in the bucket. plan.awk decides the steps, and this file carries them out.
#
# `once` ends when the repository is whole. `follow` ends only on SIGTERM, because a container that
# exits makes its pod unready.
set -u
export LC_ALL=C

mode=$1 source=$2 repository=$3 interval=$4 secret=$5 metrics_address=${6:-}
# The server skips names that start with a dot, and a rename must stay on one volume.
state=$repository/.bucket
staging=$state/staging
# Read now, as a Helm upgrade replaces the file under a running pod.
planner=$(cat "$(dirname "$0")/plan.awk") || exit
tab=$(printf '\t')
# Without a final slash rclone first asks whether the source is a file, and if that request fails,
# its reply does not say why.
case $source in *.onnx | */ | *:) ;; *) source=$source/ ;; esac

log() { printf '%s %s\n' "$(date -u +%FT%TZ)" "$*" >&2; }

# Replaces a file with stdin, or leaves it as it was if the disk is full.
save() { cat >"$1.new" && mv "$1.new" "$1"; }

# The kubelet refreshes a Secret's files but never a container's variables, so the keys are read
# anew for each call. The container's own variables win, as they do over envFrom.
export_secret() {
  for file in "$secret"/*; do
    name=${file##*/}
    case $name in [0-9]* | *[!A-Za-z0-9_]*) continue ;; esac
    eval "[ \"\${$name+set}\" ]" || export "$name=$(cat "$file")"
  done
}

# Copies stdin without credentials. A store's error may quote a key, or a URL with Azure's signature.
redact() {
  awk '{
    for (name in ENVIRON) {
      value = ENVIRON[name]
      if (name !~ /KEY|SECRET|TOKEN|PASS|SAS|CREDENTIALS|CONNECTION/ || length(value) < 6) continue
      for (done = ""; (at = index($0, value)); $0 = substr($0, at + length(value)))
        done = done substr($0, 1, at - 1) "[" name "]"
      $0 = done $0
    }
    gsub(/sig=[^&" ]*/, "sig=[hidden]")
    print
  }'
}

call_rclone() (
  export_secret
  # The next round is the retry, and it may have new credentials.
  export RCLONE_RETRIES="${RCLONE_RETRIES:-1}" RCLONE_LOW_LEVEL_RETRIES="${RCLONE_LOW_LEVEL_RETRIES:-2}"
  export RCLONE_CONTIMEOUT="${RCLONE_CONTIMEOUT:-10s}" RCLONE_TIMEOUT="${RCLONE_TIMEOUT:-1m}"
  # Filters have shaped the listing, and rclone refuses them beside a list of files.
  if [ "$1" = copy ]; then unset RCLONE_INCLUDE RCLONE_EXCLUDE RCLONE_FILTER; fi
  { messages=$(rclone --config=/dev/null "$@" 2>&1 >&3); } 3>&1
  status=$?
  if [ -n "$messages" ]; then printf '%s\n' "$messages" | redact >&2; fi
  exit "$status"
)

# Prints "TIME;SIZE;MD5;PATH" for each object. S3 lists its own times, while an uploader's would
# cost a request each.
list_bucket() {
  call_rclone lsf --recursive --files-only --fast-list --use-server-modtime --format=tshp -- "$source"
}

# Downloads the paths in $1, one a line. With --no-traverse, one refused file would stop them all.
download() {
  folder=$source
  # The source may name a single ONNX file.
  case $source in */"$1") folder=${source%/*} ;; esac
  printf '%s\n' "$1" | call_rclone copy --files-from-raw=- -- "$folder" "$staging"
}

# Prints the files under a folder, apart from the hidden ones at its top.
files_in() (cd "$1" && find . -path './.*' -prune -o -type f -print)

# Prints an ONNX file's needs, which plan.awk describes. Protobuf stores the name of external data as
# the bytes "\010location\022", a length and the name. A file of over 64 MiB is too slow to search.
needs_of() {
  if [ "$(stat -c %s "$1")" -gt 67108864 ]; then echo unknown && return; fi
  # Lines now end at NUL bytes, and \377 stands for a length of 10, which is a newline.
  tr '\n\000' '\377\n' <"$1" | grep -aF "$(printf '\010location\022\n\010checksum\022')" | awk '
    BEGIN { for (n = 1; n < 128; n++) lengths[sprintf("%c", n)] = n; lengths["\377"] = 10; kind = "plain" }
    index($0, "\010checksum\022") && kind == "plain" { kind = "checksum" }
    {
      count = split($0, parts, "\010location\022")
      for (i = 2; i <= count; i++) {
        name = substr(parts[i], 2, lengths[substr(parts[i], 1, 1)])
        sub(/^\.\//, "", name)
        if (name == "") kind = "unknown"; else if (!seen[name]++) names = names "\t" name
      }
    }
    END { print kind names }'
}

list_staged() {
  files_in "$staging" | while IFS= read -r file; do
    case $file in
      *.[Oo][Nn][Nn][Xx]) printf '%s\t%s\n' "$file" "$(needs_of "$staging/$file")" ;;
      *) printf '%s\n' "$file" ;;
    esac
  done
}

# Whether the update $1, such as model.LINEAGE.00000007.delta, applies to the ONNX file $2. It does
# not if the file has folded it in, or is of another lineage. docs/updates.md has the format.
is_served_with() (
  name=${1%.delta} && number=${name##*.} name=${name%.*} && lineage=${name##*.}
  folded=$(tail -c 1048576 "$2" | tr '\000' '\n' | grep -aoE '"lineage":"[0-9a-f]+","number":[0-9]+')
  case $folded in
    '') [ "${lineage#????????}" = "$(printf %08x "$(stat -c %s "$2")")" ] ;;
    *"$lineage"*) [ "$number" -gt "${folded##*:}" ] ;;
    *) false ;;
  esac
)

# install_file PATH RECORD
install_file() {
  mkdir -p "$(dirname "$repository/$1")" && mv -fT "$staging/$1" "$repository/$1" &&
    printf '%s\n' "$2" >>"$state/installed" && log "installed $1"
}

remove_file() {
  rm -f "$repository/$1" && log "removed $1" || return
  case $1 in */*) (cd "$repository" && rmdir -p "./${1%/*}" 2>/dev/null) ;; esac
  return 0
}

# Carries out the steps on stdin, which plan.awk describes. Fails if the repository is left behind.
carry_out() {
  behind=0 held=''
  while IFS=$tab read -r step path detail; do
    if [ "$step" = model ]; then held=''; fi
    if [ -n "$held" ]; then continue; fi
    case $step in
      discard) rm -f "$staging/$path" ;;
      wait) behind=1 ;;
      hold) held="$path $detail" ;;
      keep)
        if [ "$mode" = follow ] && is_served_with "$path" "$repository/$detail"; then
          log "keeping $path, which has left the bucket, until $detail is uploaded again"
          behind=1
        fi
        ;;
      install) install_file "$path" "$detail" || held="cannot install $path" ;;
      update) install_file "$path" "$detail" || behind=1 ;;
      remove) remove_file "$path" || held="cannot remove $path" ;;
    esac
    if [ -n "$held" ]; then
      log "held back: $held"
      # A pod does not wait for an upload that may never end. It starts on the files that it has.
      [ "$mode $step" = "once hold" ] || behind=1
    fi
  done
  return "$behind"
}

# Prints the rest of each line of the plan that starts with the word $1.
part_of_plan() { printf '%s\n' "$plan" | sed -n "s/^$1$tab//p"; }

# Succeeds if it leaves the repository in step with the bucket.
round() {
  if ! listing=$(list_bucket); then
    log "cannot list the bucket, so the repository stays as it is"
    return 1
  fi
  if ! printf '%s\n' "$listing" | grep -v '[;/]\.' | grep -qi '\.onnx$'; then
    log "the bucket lists no ONNX file, so the repository stays as it is"
    return 1
  fi
  printf '%s\n' "$listing" | save "$state/listing" &&
    files_in "$repository" | save "$state/present" &&
    list_staged | save "$state/staged" &&
    plan=$(cd "$state" && awk -v mode="$mode" "$planner" previous listing installed present staged) &&
    part_of_plan record | save "$state/installed" || return

  part_of_plan first | carry_out
  result=$?
  mv "$state/listing" "$state/previous" || return
  wanted=$(part_of_plan download)
  # If a model needs one of these, a "wait" or a failed "update" says that the repository is behind.
  if [ -n "$wanted" ] && ! download "$wanted"; then
    log "cannot download every file, so some models may stay as they are"
  fi
  # Updates go in by number, so that the server sees no gap.
  part_of_plan last | sort | carry_out || result=1
  find "$staging" -mindepth 1 -depth -type d -exec rmdir {} + 2>/dev/null
  return "$result"
}

note_success() {
  metric=fenc_bucket_synced_timestamp_seconds
  printf '# HELP %s When the repository was last in step with its bucket.\n# TYPE %s gauge\n%s %s\n' \
    "$metric" "$metric" "$metric" "$(date +%s)" | save "$state/http/metrics"
}

# This rclone gets none of the variables that are meant for the bucket's.
serve_metrics() {
  while :; do
    env -i PATH="$PATH" HOME=/ rclone serve http --config=/dev/null --quiet --dir-cache-time=0 \
      --addr="$metrics_address" "$state/http"
    sleep 10
  done
}

# Work runs in the background, because a shell takes a signal only while it waits. The container's
# other processes end with this one. An init container that is stopped has not succeeded.
if [ "$mode" = follow ]; then trap 'exit 0' TERM INT; else trap 'exit 143' TERM INT; fi
mkdir -p "$staging" "$state/http" && touch "$state/previous" "$state/installed" || exit
if [ "$mode" = follow ]; then serve_metrics & fi

in_step=false
while :; do
  round &
  if wait $!; then
    note_success
    "$in_step" || log "in step with the bucket"
    in_step=true
    if [ "$mode" = once ]; then exit 0; fi
  else
    in_step=false
  fi
  sleep "$interval" &
  wait $!
done
