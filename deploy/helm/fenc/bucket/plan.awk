# Works out one round of sync.sh from its `mode` and five files:
#
#   previous, listing   the bucket a round ago and now, as "TIME;SIZE;MD5;PATH"
#   installed           the same for each file in the repository, as it was when it was downloaded
#   present, staged     the files in the repository and in the staging folder, as "./PATH"
#
# "TIME;SIZE;MD5" is a file's stamp. In `installed` and `staged`, an ONNX file's line goes on with its
# needs, after tabs: "checksum", "plain" (no checksum) or "unknown", and the names of its data.
#
# Each line of the output is one of these, with tabs between:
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
#   keep DELTA ONNX     an update has left the bucket, but stays here
#   install PATH LINE   rename a staged file into the repository, and add the line to `installed`
#   update PATH LINE    the same for a new update, whatever else its model waits for
#   remove PATH         delete a file from the repository
#
# For example, ads/2/model.onnx and ads/2/tables.bin appear. One round gives "wait" and downloads
# both. If the next lists the same, it installs the second and then the first.

function is_onnx(path) { return tolower(path) ~ /\.onnx$/ }
function is_delta(path) { return path ~ /\.[0-9a-f]+\.[0-9]+\.delta$/ }
function is_settings(path) { return tolower(path) ~ /(^|\/)(fenc\.ya?ml(\.txt)?|config\.pbtxt)$/ }

function folder_of(path) { sub(/[^\/]*$/, "", path); return path }
function top_of(path) { return substr(path, 1, index(path, "/")) }

# For ads/model.LINEAGE.00000007.delta: ads/model.onnx, ads/model.LINEAGE and 7.
function onnx_of(delta) { sub(/\.[0-9a-f]+\.[0-9]+\.delta$/, ".onnx", delta); return delta }
function series_of(delta) { sub(/\.[0-9]+\.delta$/, "", delta); return delta }
function number_of(delta,    parts, count) { count = split(delta, parts, "."); return parts[count - 1] + 0 }

# The model that a path suggests: "ads" for ads.onnx, its updates and all in ads/. The one in the
# repository's own folder, with its 2/model.onnx and fenc.yaml, is "model".
function name_of(path) {
  if (is_delta(path)) path = onnx_of(path)
  if (!sub(/\/.*/, "", path) && !sub(/\.[Oo][Nn][Nn][Xx]$/, "", path)) return "model"
  return path ~ /^[0-9]+$/ ? "model" : path
}

# A model's files change together, and so do models that share data.
function leader_of(name) { while (name in joined) name = joined[name]; return name }
function model_of(path) { return leader_of(name_of((path in owner) ? owner[path] : path)) }

function claim(onnx, path) {
  if (!(path in owner)) owner[path] = onnx
  else if (model_of(path) != model_of(onnx)) joined[leader_of(name_of(onnx))] = model_of(path)
}

function claim_data(onnx, needs,    names, count, i) {
  count = split(needs, names, "\t")
  if (names[1] == "unknown") unsearched[onnx]
  for (i = 2; i <= count; i++) claim(onnx, folder_of(onnx) names[i])
}

# A stray, such as a log, belongs to no model. It is copied when it rests, and nothing waits for it.
function is_stray(path) {
  if (path in owner) return 0
  return !(is_onnx(path) || is_delta(path) || is_settings(path)) || !(name_of(path) in model_names)
}

function is_current(path) { return (path in now) && (path in have) && now[path] == have[path] }
function is_still(path) { return (path in now) && (path in before) && now[path] == before[path] }

# Adds a step to a model's. Those of a lower phase come first.
function add(model, phase, step) { steps[model, phase] = steps[model, phase] "first\t" step "\n" }

# A starting pod that has no earlier files to go on with lets its server judge the bucket's.
function hold(onnx, why) {
  if (mode == "follow" || (model_of(onnx) in served)) add(model_of(onnx), CHECK, "hold\t" onnx "\t" why)
}

function with_needs(line, needs, path) { return (path in needs) ? line "\t" needs[path] : line }
function arrival(path) { return path "\t" with_needs(now[path] ";" path, new_needs, path) }

# Holds the model unless an ONNX file and its data are one whole in the bucket.
function check(onnx,    is_new, names, count, i, data, replaced, unchanged) {
  is_new = !is_current(onnx)
  if (is_new) replaced = onnx; else unchanged = onnx
  count = split(is_new ? new_needs[onnx] : old_needs[onnx], names, "\t")
  for (i = 2; i <= count; i++) {
    data = folder_of(onnx) names[i]
    if (!(data in now)) {
      if (is_new || (data in present)) hold(onnx, "needs " data ", which is not in the bucket")
    } else if ((data in present) && index(old_needs[onnx] "\t", "\t" names[i] "\t")) {
      if (is_current(data)) unchanged = data; else replaced = data
    }
  }
  # Only a checksum lets the server tell a new file that belongs with an old one from one that does not.
  if (replaced != "" && unchanged != "" && names[1] != "checksum")
    hold(replaced, "was replaced but " unchanged " was not; upload that too, or give the data a checksum")
}

function plan_stray(path) {
  if (!(path in now)) {
    if (path in present) print "first\tmodel\nfirst\tremove\t" path
  } else if (!is_current(path) && (is_still(path) || !(path in before))) {
    if (fetch(path)) print "first\tmodel\nfirst\tinstall\t" arrival(path)
  }
}

# Whether a file is staged as the bucket has it. If not, it is downloaded.
function fetch(path) {
  if ((path in staged) && is_still(path)) usable[path]; else print "download\t" path
  return (path in usable)
}

# A file that the repository lacks, or has in another form.
function plan_arrival(path, model,    is_staged) {
  is_staged = fetch(path)
  if (is_delta(path) && !(path in present) && is_current(onnx_of(path))) {
    # The server checks each update and its place in the series, so a new one need not wait.
    print "last\tupdate\t" arrival(path)
  } else if (is_staged) {
    # A model's settings, data and updates are there by the time that the server finds its ONNX file.
    add(model, is_onnx(path) ? INSTALL_ONNX : INSTALL, "install\t" arrival(path))
  } else if (!is_delta(path) || (path in before)) {
    waiting[model]
  }
}

# A file that the bucket no longer has.
function plan_departure(path, model,    is_rollback) {
  if (!is_delta(path)) {
    # Data stays until the ONNX file that names it has been removed or replaced.
    add(model, (path in owner) ? REMOVE_LAST : REMOVE, "remove\t" path)
    if (is_onnx(path) && !(name_of(path) in has_onnx) && (name_of(path) in begun))
      hold(path, "has left the bucket, and " begun[name_of(path)] " has no ONNX file yet")
    return
  }
  # A compaction deletes a series from its start, and its new ONNX file may come much later. Without
  # the updates, the old file would give old answers. A rollback deletes only the end of a series.
  is_rollback = (series_of(path) in lowest) && lowest[series_of(path)] < number_of(path)
  if (is_rollback || !is_current(onnx_of(path))) add(model, REMOVE_LAST, "remove\t" path)
  else if (!(series_of(path) in kept) || number_of(path) > number_of(kept[series_of(path)]))
    kept[series_of(path)] = path
}

BEGIN { CHECK = 1; REMOVE = 2; INSTALL = 3; INSTALL_ONNX = 4; REMOVE_LAST = 5 }

{ needs = "" }
FILENAME ~ /installed|staged/ && match($0, /\t/) { needs = substr($0, RSTART + 1); $0 = substr($0, 1, RSTART - 1) }
FILENAME == "present" { present[substr($0, 3)]; next }
FILENAME == "staged" { staged[substr($0, 3)]; if (needs != "") new_needs[substr($0, 3)] = needs; next }
match($0, /^[^;]*;[^;]*;[^;]*;/) {
  stamp = substr($0, 1, RLENGTH - 1)
  path = substr($0, RLENGTH + 1)
  # Hidden files are a writer's locks and unfinished work.
  if (path ~ /^\./ || path ~ /\/\./) next
  if (FILENAME == "previous") before[path] = stamp
  if (FILENAME == "listing") now[path] = stamp
  if (FILENAME == "installed") { recorded[path] = stamp; recorded_needs[path] = needs }
}

END {
  for (path in present) {
    paths[path]
    if (path in recorded) {
      have[path] = recorded[path]
      if (is_onnx(path)) old_needs[path] = recorded_needs[path]
      print "record\t" with_needs(have[path] ";" path, old_needs, path)
    }
    if (is_onnx(path)) onnx_folders[folder_of(path)]
  }
  for (path in before) paths[path]
  for (path in now) paths[path]

  for (path in paths) if (is_onnx(path)) model_names[name_of(path)]
  for (onnx in old_needs) claim_data(onnx, old_needs[onnx])
  for (onnx in new_needs) claim_data(onnx, new_needs[onnx])
  # Any stray beside an unsearched ONNX file may be its data, and so may one below it in a model's folder.
  for (path in paths) if (is_stray(path)) unclaimed[path]
  for (onnx in unsearched)
    for (path in unclaimed)
      if (top_of(path) == top_of(onnx) && index("/" path, "/" folder_of(onnx)) == 1) claim(onnx, path)
  for (path in present) if (is_onnx(path)) served[model_of(path)]

  # What the bucket has: which models have an ONNX file, which have a version folder that is new
  # here, and where each series of updates starts.
  for (path in now) {
    if (is_onnx(path)) has_onnx[name_of(path)]
    if (folder_of(path) ~ /(^|\/)[0-9]+\/$/ && !(folder_of(path) in onnx_folders))
      begun[name_of(path)] = folder_of(path)
    if (is_delta(path) && (!(series_of(path) in lowest) || number_of(path) < lowest[series_of(path)]))
      lowest[series_of(path)] = number_of(path)
  }

  for (path in paths) {
    if (is_stray(path)) { plan_stray(path); continue }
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
  for (path in now) if (is_onnx(path) && !(model_of(path) in waiting)) check(path)

  for (path in staged) if (!(path in usable)) print "first\tdiscard\t" path
  for (model in models) {
    print "first\tmodel"
    if (model in waiting) print "first\twait"
    else for (phase = CHECK; phase <= REMOVE_LAST; phase++) printf "%s", steps[model, phase]
  }
}
