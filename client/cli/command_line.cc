#include "client/cli/command_line.h"

#include <cmath>
#include <sstream>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/status.h"
#include "client/cli/bench_command.h"
#include "client/cli/describe_command.h"
#include "client/cli/infer_command.h"
#include "client/cli/models_command.h"
#include "client/cli/table_command.h"
#include "client/cli/transform_command.h"
#include "client/cli/update_command.h"
#include "client/cli/verify_command.h"
#include "client/table/model_folder.h"

namespace fenc::client {
namespace {

void AddCredentialFlags(CLI::App& app, ClientOptions& options) {
  // An unset variable in a script must not turn TLS off.
  const auto filled = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  const auto add = [&](const char* flag, std::string& value, const char* type, const char* help) {
    app.add_option(flag, value, help)->type_name(type)->check(filled);
  };
  app.add_flag("--tls", options.tls.enabled, "Use TLS; the next four imply it");
  add("--ca-cert", options.tls.ca_cert_file, "FILE", "The CA to trust; by default the system's");
  add("--cert", options.tls.cert_file, "FILE", "This client's certificate, for mutual TLS");
  add("--key", options.tls.key_file, "FILE", "That certificate's private key");
  add("--tls-server-name", options.tls.server_name, "NAME",
      "The name in the server's certificate; by default the address's host");
  add("--token-file", options.token_file, "FILE", "A file that holds a bearer token");
  // Hidden. The error for an unknown flag would print the token.
  const auto refuse = [](const std::string&) {
    throw CLI::ValidationError("--token", "other users can see a command line; use --token-file");
  };
  app.add_option_function<std::string>("--token", refuse)->group("");
}

// Added to the command and to each subcommand, so that they go anywhere and show in every help.
void AddConnectionFlags(CLI::App& app, ClientOptions& options) {
  app.add_option("-u,--url", options.address,
                 "The server's gRPC address, HOST:PORT or unix:PATH; or several")
      ->type_name("ADDRESS,...")
      ->capture_default_str();

  const auto set_timeout = [&options](const std::string& text) {
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || !(seconds > 0) ||
        absl::Seconds(seconds) == absl::ZeroDuration()) {
      throw CLI::ValidationError("--timeout-seconds",
                                 absl::StrFormat(R"(expected a number above 0, got "%s")", text));
    }
    options.timeout = absl::Seconds(seconds);
  };
  app.add_option_function<std::string>("--timeout-seconds", set_timeout,
                                       "How long to wait for each call; fractions allowed")
      ->type_name("S")
      ->default_str(absl::StrCat(absl::ToInt64Seconds(options.timeout)));
  AddCredentialFlags(app, options);
}

void AddModelArguments(CLI::App& app, ModelId& model) {
  app.add_option("MODEL", model.name, "The model's name")->required();
  app.add_option("--model-version", model.version, "Its version; by default the server chooses")
      ->type_name("V");
}

void AddFormatFlag(CLI::App& app, std::string& format) {
  app.add_option("--format", format, "How to print it")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
}

CLI::App& AddDescribe(CLI::App& app, DescribeArguments& arguments) {
  CLI::App& describe = *app.add_subcommand("describe", "Show a model's inputs, outputs and plan");
  AddModelArguments(describe, arguments.model);
  AddFormatFlag(describe, arguments.format);
  return describe;
}

void AddCsvFlags(CLI::App& app, CsvOptions& options) {
  const auto set_mark = [&options](const std::string& word) {
    options.decimal = word == "comma" ? DecimalMark::kComma : DecimalMark::kPoint;
  };
  app.add_option_function<std::string>("--decimal", set_mark, "The decimal mark in CSV files")
      ->check(CLI::IsMember({"point", "comma"}));
  const auto add_blank_rows_flag = [&](const char* flag, BlankRows meaning, const char* help) {
    return app.add_flag_callback(flag, [&options, meaning] { options.blank_rows = meaning; }, help);
  };
  CLI::Option* keep = add_blank_rows_flag("--keep-blank-rows", BlankRows::kKeep,
                                          "Read a row of empty cells as missing values");
  add_blank_rows_flag("--skip-blank-rows", BlankRows::kSkip, "Pass over a row of empty cells")
      ->excludes(keep);
  app.add_flag("--trim-spaces", options.trim_spaces, "Drop the spaces around unquoted text");
}

void AddColumnsFlag(CLI::App& app, std::vector<std::string>& columns) {
  app.add_option("--columns", columns, "The columns that fill the inputs, in order")
      ->type_name("COL,...")
      ->delimiter(',');
}

void AddRoundFlag(CLI::App& app, RowOptions& options) {
  app.add_flag("--round", options.rounds,
               "Let Parquet's numbers round to a float input's precision");
}

void AddRowFlags(CLI::App& app, RowOptions& options) {
  AddColumnsFlag(app, options.columns);
  app.add_option("--batch-rows", options.batch_rows, "The most rows to send in one call")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 24).description(""));
  AddRoundFlag(app, options);
  AddCsvFlags(app, options.csv);
}

void AddWhiteFlag(CLI::App& app, const char* flag, const char* help, ImageOptions& options) {
  const auto set_white = [flag, &options](const std::string& text) {
    double white = 0;
    if (!absl::SimpleAtod(text, &white) || !std::isnormal(white) || white < 0) {
      throw CLI::ValidationError(flag,
                                 absl::StrFormat(R"(expected a number above 0, got "%s")", text));
    }
    options.white = white;
  };
  app.add_option_function<std::string>(flag, set_white, help)->type_name("V");
}

void AddImageInputFlags(CLI::App& app, ImageOptions& options) {
  const auto set_layout = [&options](const std::string& word) {
    options.layout = word == "nchw" ? ImageLayout::kChannelsFirst : ImageLayout::kChannelsLast;
  };
  app.add_option_function<std::string>("--layout", set_layout,
                                       "For images, where the model does not show it")
      ->transform(CLI::IsMember({"nhwc", "nchw"}, CLI::ignore_case));
  const auto set_palette = [&options](const std::string& word) {
    options.palette = word == "indices" ? PaletteUse::kIndices : PaletteUse::kColours;
  };
  app.add_option_function<std::string>("--palette", set_palette,
                                       "What to send of a PNG file that has a palette")
      ->check(CLI::IsMember({"indices", "colours"}));
  AddWhiteFlag(app, "--input-white", "White, in a float input read from an image", options);
}

CLI::App& AddInfer(CLI::App& app, InferArguments& arguments) {
  CLI::App& infer =
      *app.add_subcommand("infer", "Run a model on CSV, Parquet, .npy or image files");
  AddModelArguments(infer, arguments.model);
  infer
      .add_option("--input", arguments.inputs,
                  "One CSV or Parquet file, a folder of photographs, or a .npy or image file for "
                  "each input")
      ->type_name("[NAME=]FILE")
      ->required();
  infer
      .add_option("--output", arguments.outputs,
                  "One CSV or Parquet file, or a .npy, .png or .jpg file for each output")
      ->type_name("[NAME=]FILE")
      ->required();
  AddRowFlags(infer, arguments.rows);
  infer.add_flag("--across-updates", arguments.across_updates,
                 "Let later rows see later updates of the tables");
  AddImageInputFlags(infer, arguments.input_images);
  AddWhiteFlag(infer, "--output-white", "White, in a float output saved as an image",
               arguments.output_images);
  infer.callback([&arguments] { arguments.output_images.layout = arguments.input_images.layout; });
  infer.footer(
      "NAME= may be left out for rows, or when the model has only one input, or only one output.");
  return infer;
}

CLI::App& AddVerify(CLI::App& app, VerifyArguments& arguments) {
  CLI::App& verify = *app.add_subcommand("verify", "Check that a model gives what training gave");
  AddModelArguments(verify, arguments.model);
  verify.add_option("--input", arguments.input, "A CSV or Parquet file of rows")
      ->type_name("FILE")
      ->required();
  verify
      .add_option("--expect", arguments.expect,
                  "A CSV or Parquet file of all the outputs, or the named one")
      ->type_name("[NAME=]FILE")
      ->required();
  verify
      .add_option("--expect-columns", arguments.expect_columns, "Its columns to compare, in order")
      ->type_name("COL,...")
      ->delimiter(',');
  verify.add_option("--rtol", arguments.rtol, "Relative tolerance for fractions")
      ->capture_default_str();
  verify.add_option("--atol", arguments.atol, "Absolute tolerance for fractions")
      ->capture_default_str();
  verify.callback([&arguments] {
    if (arguments.rtol >= 0 && arguments.atol >= 0) return;
    throw CLI::ValidationError("--rtol and --atol must be 0 or more");
  });
  AddRowFlags(verify, arguments.rows);
  return verify;
}

CLI::App& AddTransform(CLI::App& app, TransformArguments& arguments) {
  CLI::App& transform =
      *app.add_subcommand("transform", "Run CSV or Parquet files through a model, with no server");
  transform
      .add_option("MODEL_PATH", arguments.model, "An ONNX file, a version's folder or a model's")
      ->required();
  transform
      .add_option("--input", arguments.inputs,
                  "CSV or Parquet files, whose rows are taken in order")
      ->type_name("FILE")
      ->required();
  transform.add_option("--output", arguments.output, "One .parquet, .csv or .tsv file")
      ->type_name("FILE")
      ->required();
  transform.add_option("--keep", arguments.keep, "Columns to copy from the input")
      ->type_name("COL,...")
      ->delimiter(',');
  transform
      .add_option("--outputs", arguments.outputs, "The model's outputs to save; by default all")
      ->type_name("NAME,...")
      ->delimiter(',');
  transform.add_option("--device", arguments.device, "Where the model runs")
      ->check(CLI::IsMember({"cpu", "cuda", "auto"}))
      ->capture_default_str();
  AddColumnsFlag(transform, arguments.rows.columns);
  AddRoundFlag(transform, arguments.rows);
  AddCsvFlags(transform, arguments.rows.csv);
  return transform;
}

CLI::App& AddTable(CLI::App& app, TableArguments& arguments) {
  CLI::App& table =
      *app.add_subcommand("table", "Make a lookup model from columns of CSV or Parquet");
  table.add_option("FILE", arguments.files, "A CSV file with a header, or a Parquet file")
      ->required();
  table.add_option("-o,--output", arguments.folder, "The folder to write model.onnx in")
      ->type_name("DIR")
      ->required();
  const auto add = [&table](const char* flag, std::vector<std::string>& list, const char* type,
                            const char* help) {
    return table.add_option(flag, list, help)->type_name(type)->allow_extra_args(false);
  };
  add("--key", arguments.keys, "COL", "The column of keys")->required();
  add("--value", arguments.values, "COL", "The column of values; by default the row's position");
  add("--vectors", arguments.vectors, "FILE",
      "In its place, a .npy file with a vector for each row");
  add("--pool", arguments.poolings, "MODE", "Take lists of keys, and pool each one's vectors")
      ->check(CLI::IsMember({"sum", "mean", "max", ""}));
  add("--key-type", arguments.key_types, "TYPE",
      "auto, int16, int32, int64, uint64, float, double, string");
  add("--value-type", arguments.value_types, "TYPE",
      "Likewise, but not uint64; for vectors, half or float");
  add("--default", arguments.defaults, "V", "An unknown key's value; by default -1, -0 or _Unused");
  add("--input-name", arguments.input_names, "NAME", "By default the key column's name");
  add("--output-name", arguments.output_names, "NAME",
      "By default the value column's, or KEY_index");
  AddCsvFlags(table, arguments.csv);
  table.footer(
      "For several tables in one model, list several files or repeat --key. Give the\n"
      "other per-table flags once for all, or once for each table.");
  return table;
}

CLI::App& AddUpdate(CLI::App& app, UpdateArguments& arguments) {
  CLI::App& update =
      *app.add_subcommand("update", "Set and delete keys of a table that may be serving");
  update.add_option("DIR", arguments.model, "A model's folder, a version's, or an ONNX file")
      ->required();
  const auto add = [&update](const char* flag, std::string& value, const char* type,
                             const char* help) {
    return update.add_option(flag, value, help)->type_name(type);
  };
  CLI::Option* key = add("--key", arguments.key, "COL", "The column of keys, in both files");
  CLI::Option* set =
      add("--set", arguments.set_file, "FILE", "CSV or Parquet, of keys and their new values")
          ->needs(key);
  add("--delete", arguments.delete_file, "FILE", "CSV or Parquet, of keys to delete")->needs(key);
  CLI::Option* value = add("--value", arguments.value, "COL", "The column of values")->needs(set);
  add("--vectors", arguments.vectors, "FILE",
      "In its place, a .npy file with a vector for each row")
      ->needs(set)
      ->excludes(value);
  add("--table", arguments.table, "NAME",
      "By default the only one, or that named as the key column");
  update.add_flag("--compact", arguments.compacts,
                  "Fold all the updates into the model's files now");
  AddCsvFlags(update, arguments.csv);
  update.callback([&arguments] {
    if (arguments.set_file.empty() && arguments.delete_file.empty() && !arguments.compacts)
      throw CLI::ValidationError("expected --set, --delete or --compact");
    if (!arguments.set_file.empty() && arguments.value.empty() && arguments.vectors.empty())
      throw CLI::ValidationError("--set requires --value or --vectors");
  });
  return update;
}

// CLI::Range would let NaN through.
CLI::Validator Between(double least, double most) {
  const auto check = [least, most](const std::string& text) {
    double value = 0;
    if (absl::SimpleAtod(text, &value) && value >= least && value <= most) return std::string();
    return absl::StrFormat(R"(expected a number from %.10g to %.10g, got "%s")", least, most, text);
  };
  return {check, ""};
}

CLI::App& AddBench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& bench = *app.add_subcommand("bench", "Measure a model's throughput and latency");
  bench.add_option("MODEL", arguments.model, "The model's name")->required();
  bench
      .add_option("--input", arguments.inputs,
                  "One CSV file, or a .npy file for each input; by default random data")
      ->type_name("[NAME=]FILE");
  bench.add_option("--shape", arguments.shapes, "An input's dimensions after the first")
      ->type_name("NAME:D1,D2");
  const auto add = [&bench](const char* flag, auto& value, const char* type, double least,
                            double most, const char* help) {
    return bench.add_option(flag, value, help)->type_name(type)->check(Between(least, most));
  };
  add("--rows", arguments.rows, "N", 1, 1 << 30, "Rows in each request; by default 1");
  add("--concurrency", arguments.concurrency, "C", 1, 1 << 16,
      "Calls in flight; by default 1, or with --rate at most 64");
  add("--connections", arguments.connections, "K", 1, 1024, "By default C, up to 16");
  add("--rate", arguments.rate, "R", 0.001, 1e8, "Send R calls a second, whatever the replies do");
  add("--seconds", arguments.seconds, "S", 0.001, 1e7, "How long to measure")
      ->capture_default_str();
  add("--warmup-seconds", arguments.warmup_seconds, "W", 0, 1e7, "How long to run before that")
      ->capture_default_str();
  bench.add_flag("--streaming", arguments.streaming, "Use one stream on each connection");
  bench.add_flag("--retry", arguments.retry, "Balance and retry calls, as the library does");
  bench.add_option("--shared-memory", arguments.shared_memory, "Pass tensors in shared memory")
      ->check(CLI::IsMember({"system"}));
  bench.get_option("--retry")->excludes("--streaming")->excludes("--shared-memory");
  AddColumnsFlag(bench, arguments.columns);
  AddCsvFlags(bench, arguments.csv);
  AddImageInputFlags(bench, arguments.images);
  AddFormatFlag(bench, arguments.format);
  return bench;
}

Command PrintCommand(const std::string& text) {
  return {.run = [text](const Client&, std::ostream& out) {
    out << text;
    return absl::OkStatus();
  }};
}

// Gives the help, the version or a mistake, if the command line comes to one of those.
std::optional<absl::StatusOr<Command>> Parse(CLI::App& app, int argc, const char* const* argv) try {
  app.parse(argc, argv);
  return std::nullopt;
} catch (const CLI::Success& help_or_version) {
  std::ostringstream text;
  app.exit(help_or_version, text);
  return PrintCommand(text.str());
} catch (const CLI::ParseError& error) {
  const auto chosen = app.get_subcommands();
  return Invalid(error.what(), "; see \"fenc ", chosen.empty() ? "" : chosen[0]->get_name() + " ",
                 "--help\"");
}

}  // namespace

absl::StatusOr<Command> ParseCommandLine(int argc, const char* const* argv) {
  Command command;
  DescribeArguments describe_arguments;
  InferArguments infer_arguments;
  VerifyArguments verify_arguments;
  TransformArguments transform_arguments;
  TableArguments table_arguments;
  UpdateArguments update_arguments;
  BenchArguments bench_arguments;

  CLI::App app("Makes and runs fenc's models, and calls those of a server.", "fenc");
  app.set_version_flag("--version", "fenc " FENC_VERSION "\nBuilt with " FENC_LIBRARIES);
  // Allowing none lets a mistyped subcommand be reported by name.
  app.require_subcommand(0, 1);
  CLI::App& models = *app.add_subcommand("models", "List the server's models and their states");
  CLI::App& describe = AddDescribe(app, describe_arguments);
  CLI::App& infer = AddInfer(app, infer_arguments);
  CLI::App& verify = AddVerify(app, verify_arguments);
  CLI::App& transform = AddTransform(app, transform_arguments);
  CLI::App& table = AddTable(app, table_arguments);
  CLI::App& update = AddUpdate(app, update_arguments);
  CLI::App& bench = AddBench(app, bench_arguments);
  for (CLI::App* level : {&app, &models, &describe, &infer, &verify, &bench}) {
    AddConnectionFlags(*level, command.client);
  }

  if (std::optional<absl::StatusOr<Command>> early = Parse(app, argc, argv))
    return *std::move(early);
  if (models.parsed()) {
    command.run = RunModels;
  } else if (describe.parsed()) {
    command.run = [describe_arguments](const Client& client, std::ostream& out) {
      return RunDescribe(client, describe_arguments, out);
    };
  } else if (infer.parsed()) {
    command.run = [infer_arguments](const Client& client, std::ostream&) {
      return RunInfer(client, infer_arguments);
    };
  } else if (verify.parsed()) {
    command.run = [verify_arguments](const Client& client, std::ostream& out) {
      return RunVerify(client, verify_arguments, out);
    };
  } else if (transform.parsed()) {
    command.run = [transform_arguments](const Client&, std::ostream&) {
      return RunTransform(transform_arguments);
    };
  } else if (bench.parsed()) {
    command.run = [bench_arguments](const Client& client, std::ostream& out) {
      return RunBench(client, bench_arguments, out);
    };
  } else if (update.parsed()) {
    command.run = [update_arguments](const Client&, std::ostream& out) {
      return RunUpdate(update_arguments, out);
    };
  } else if (table.parsed()) {
    const auto sources = TableSources(table_arguments);
    if (!sources.ok()) return sources.status();
    command.run = [sources, table_arguments](const Client&, std::ostream& out) {
      return WriteModelFolder(*sources, table_arguments.folder, out);
    };
  } else {
    return Invalid(
        R"(expected a subcommand: models, describe, infer, verify, bench, table, transform or update; see "fenc --help")");
  }
  return command;
}

}  // namespace fenc::client
