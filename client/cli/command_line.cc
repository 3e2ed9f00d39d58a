#include "client/cli/command_line.h"

#include <sstream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/describe_command.h"
#include "client/cli/infer_command.h"
#include "client/cli/models_command.h"

namespace fenc::client {
namespace {

// Added to the command and to each subcommand, so that they go anywhere and show in every help.
void AddConnectionFlags(CLI::App& app, ClientOptions& options) {
  app.add_option("-u,--url", options.address, "The server's gRPC address")
      ->type_name("HOST:PORT")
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
}

void AddModelArguments(CLI::App& app, ModelId& model) {
  app.add_option("MODEL", model.name, "The model's name")->required();
  app.add_option("--model-version", model.version, "Its version; by default the server chooses")
      ->type_name("V");
}

CLI::App& AddDescribe(CLI::App& app, DescribeArguments& arguments) {
  CLI::App& describe = *app.add_subcommand("describe", "Show a model's inputs, outputs and plan");
  AddModelArguments(describe, arguments.model);
  describe.add_option("--format", arguments.format, "How to print it")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  return describe;
}

CLI::App& AddInfer(CLI::App& app, InferArguments& arguments) {
  CLI::App& infer = *app.add_subcommand("infer", "Run a model on .npy files");
  AddModelArguments(infer, arguments.model);
  infer.add_option("--input", arguments.inputs, "A file for each of the model's inputs")
      ->type_name("[NAME=]FILE")
      ->required();
  infer.add_option("--output", arguments.outputs, "A file for each output to save")
      ->type_name("[NAME=]FILE")
      ->required();
  infer.footer("NAME= may be left out when the model has only one input, or only one output.");
  return infer;
}

Command PrintCommand(const std::string& text) {
  return {.run = [text](const Client&, std::ostream& out) {
    out << text;
    return absl::OkStatus();
  }};
}

}  // namespace

absl::StatusOr<Command> ParseCommandLine(int argc, const char* const* argv) {
  Command command;
  DescribeArguments describe_arguments;
  InferArguments infer_arguments;

  CLI::App app("Inspects and calls the models of a fenc server.", "fenc");
  app.set_version_flag("--version", "fenc " FENC_VERSION);
  // Allowing none lets a mistyped subcommand be reported by name.
  app.require_subcommand(0, 1);
  CLI::App& models = *app.add_subcommand("models", "List the server's models and their states");
  CLI::App& describe = AddDescribe(app, describe_arguments);
  CLI::App& infer = AddInfer(app, infer_arguments);
  for (CLI::App* level : {&app, &models, &describe, &infer}) {
    AddConnectionFlags(*level, command.client);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream text;
    app.exit(help_or_version, text);
    return PrintCommand(text.str());
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    return absl::InvalidArgumentError(
        absl::StrFormat(R"(%s; see "fenc %s--help")", error.what(),
                        chosen.empty() ? "" : chosen[0]->get_name() + " "));
  }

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
  } else {
    return absl::InvalidArgumentError(
        R"(expected a subcommand: models, describe or infer; see "fenc --help")");
  }
  return command;
}

}  // namespace fenc::client
