# Works out one round of sync.sh from five files:
#
#   previous, listing   the bucket a round ago and now, as "TIME;SIZE;MD5;PATH"
#   installed           the same for each file in the repository, as it was when it was downloaded
#   present, staged     the files in the repository and in the staging folder, as "./PATH"
#
# "TIME;SIZE;MD5" is a file's stamp. Each line of the output is one of these, with tabs between:
#
#   record LINE         a line of the new `installed`
#   first STEP          a step to take now
#   download PATH       a file to stage after those steps
#   last STEP           a step to take after the download
#
# The steps are:
#
#   discard PATH        delete a staged file that is out of date
#   model               what follows is one model's, and is skipped from a hold or a failure on
#   wait                the model is not ready for this round
#   hold PATH WHY       the model is half uploaded
#   check ONNX          hold the model unless this file and its data are whole
#   keep DELTA ONNX     an update has left the bucket, but stays here
#   install PATH STAMP  rename a staged file into the repository
#   update PATH STAMP   the same for a new update, whatever else its model waits for
#   remove PATH         delete a file from the repository
#
# For example, ads/2/model.onnx and ads/2/tables.bin appear. One round gives "wait" and downloads
# both. If the next lists the same, it checks the first, installs the second and then the first.

function is_onnx(path) { return tolower(path) ~ /\.onnx$/ }
function is_delta(path) { return path ~ /\.[0-9a-f]+\.[0-9]+\.delta$/ }

function folder_of(path) { sub(/[^\/]*$/, "", path); return path }
function top_of(path) { return substr(path, 1, index(path, "/")) }

# For ads/model.LINEAGE.00000007.delta: ads/model.onnx, ads/model.LINEAGE and 7.
function onnx_of(delta) { sub(/\.[0-9a-f]+\.[0-9]+\.delta$/, ".onnx", delta); return delta }
function series_of(delta) { sub(/\.[0-9]+\.delta$/, "", delta); return delta }
function number_of(delta,    parts, count) { count = split(delta, parts, "."); return parts[count - 1] + 0 }

# Files change together if they are in one model's folder. All the rest count as one model, since
# cities.onnx goes with cities/fenc.yaml, and 2/model.onnx with fenc.yaml.
function model_of(path) { return top_of(path) in model_folders ? top_of(path) : "." }

function is_current(path) { return (path in now) && (path in have) && now[path] == have[path] }
function is_still(path) { return (path in now) && (path in before) && now[path] == before[path] }

# Adds a step to a model's. Those of a lower phase come first.
function add(model, phase, step) { steps[model, phase] = steps[model, phase] "first\t" step "\n" }

# A file that the repository lacks, or has in another form.
function plan_arrival(path, model,    is_staged) {
  is_staged = (path in staged) && is_still(path)
  if (is_staged) usable[path]; else print "download\t" path
  if (is_delta(path) && !(path in present) && is_current(onnx_of(path))) {
    # The server checks each update and its place in the series, so a new one need not wait.
    print "last\tupdate\t" path "\t" now[path]
  } else if (is_staged) {
    # A model's settings, data and updates are there by the time that the server finds its ONNX file.
    add(model, is_onnx(path) ? INSTALL_ONNX : INSTALL, "install\t" path "\t" now[path])
    if (!is_delta(path)) changed[path]
  } else if (!is_delta(path) || (path in before)) {
    waiting[model]
  }
}

# A file that the bucket no longer has.
function plan_departure(path, model,    is_rollback) {
  if (!is_delta(path)) {
    add(model, REMOVE, "remove\t" path)
    if (is_onnx(path) && !(model in has_onnx) && (model in begun))
      add(model, CHECK, "hold\t" path "\thas left the bucket, and " begun[model] " has no ONNX file yet")
    return
  }
  # A compaction deletes a series from its start, and its new ONNX file may come much later. Without
  # the updates, the old file would give old answers. A rollback deletes only the end of a series.
  is_rollback = (series_of(path) in lowest) && lowest[series_of(path)] < number_of(path)
  if (is_rollback || !is_current(onnx_of(path))) add(model, REMOVE_UPDATE, "remove\t" path)
  else if (!(series_of(path) in kept) || number_of(path) > number_of(kept[series_of(path)]))
    kept[series_of(path)] = path
}

BEGIN { CHECK = 1; REMOVE = 2; INSTALL = 3; INSTALL_ONNX = 4; REMOVE_UPDATE = 5 }

FILENAME == "present" { present[substr($0, 3)]; next }
FILENAME == "staged" { staged[substr($0, 3)]; next }
match($0, /^[^;]*;[^;]*;[^;]*;/) {
  stamp = substr($0, 1, RLENGTH - 1)
  path = substr($0, RLENGTH + 1)
  # Hidden files are a writer's locks and unfinished work.
  if (path ~ /^\./ || path ~ /\/\./) next
  if (FILENAME == "previous") before[path] = stamp
  if (FILENAME == "listing") now[path] = stamp
  if (FILENAME == "installed") recorded[path] = stamp
}

END {
  for (path in present) {
    paths[path]
    if (path in recorded) {
      have[path] = recorded[path]
      print "record\t" have[path] ";" path
    }
    if (is_onnx(path)) onnx_folders[folder_of(path)]
  }
  for (path in before) paths[path]
  for (path in now) paths[path]
  for (path in paths) if (is_onnx(path) && top_of(path) !~ /^([0-9]+\/)?$/) model_folders[top_of(path)]

  # What the bucket has: which models have an ONNX file, which have a version folder that is new
  # here, and where each series of updates starts.
  for (path in now) {
    if (is_onnx(path)) has_onnx[model_of(path)]
    if (folder_of(path) ~ /(^|\/)[0-9]+\/$/ && !(folder_of(path) in onnx_folders))
      begun[model_of(path)] = folder_of(path)
    if (is_delta(path) && (!(series_of(path) in lowest) || number_of(path) < lowest[series_of(path)]))
      lowest[series_of(path)] = number_of(path)
  }

  for (path in paths) {
    model = model_of(path)
    models[model]
    # New updates do not count as motion, or a model that gets them all the time would never settle.
    if ((path in before) ? !is_still(path) : (path in now) && !is_delta(path)) waiting[model]
    if (path in now) {
      if (!is_current(path)) plan_arrival(path, model)
    } else if (path in present) {
      plan_departure(path, model)
    }
  }
  for (series in kept) add(model_of(kept[series]), CHECK, "keep\t" kept[series] "\t" onnx_of(kept[series]))

  # An ONNX file's data lies in its folder or below.
  for (path in changed) {
    while (path != "") {
      sub(/[^\/]*\/?$/, "", path)
      touched[path]
    }
  }
  for (path in now) if (is_onnx(path) && (folder_of(path) in touched)) add(model_of(path), CHECK, "check\t" path)

  for (path in staged) if (!(path in usable)) print "first\tdiscard\t" path
  for (model in models) {
    print "first\tmodel"
    if (model in waiting) print "first\twait"
    else for (phase = CHECK; phase <= REMOVE_UPDATE; phase++) printf "%s", steps[model, phase]
  }
}
