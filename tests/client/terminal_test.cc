#include "client/cli/terminal.h"

#include <gtest/gtest.h>

namespace fenc::client {
namespace {

TEST(PrintableTest, KeepsText) {
  EXPECT_EQ(Printable(R"(größe "年" 🙂 a\b)"), R"(größe "年" 🙂 a\b)");
}

TEST(PrintableTest, DisarmsControlCharacters) {
  EXPECT_EQ(Printable("a\r\n\tb"), "a   b");
  EXPECT_EQ(Printable("\x1b[2J\a\x7f"), R"(\x1b[2J\x07\x7f)");
  EXPECT_EQ(Printable("\u009b"), R"(\xc2\x9b)");
  EXPECT_EQ(Printable("\u2028"), R"(\xe2\x80\xa8)");
}

TEST(PrintableTest, EscapesInvalidUtf8) {
  EXPECT_EQ(Printable("\x9b"), R"(\x9b)");
  EXPECT_EQ(Printable("\xe5\xb9"), R"(\xe5\xb9)");
  EXPECT_EQ(Printable("\xc3\x1b"), R"(\xc3\x1b)");
  EXPECT_EQ(Printable("\xe0\x83\xa9"), R"(\xe0\x83\xa9)");
}

TEST(QuoteTest, ShowsEveryByte) {
  EXPECT_EQ(Quote("caf\xe9 \"a\"\n\x1b"), R"("caf\xe9 \"a\"\n\x1b")");
}

TEST(FormatTableTest, AlignsByCharactersAndEndsLinesWithoutSpaces) {
  EXPECT_EQ(FormatTable({{"größe", "1"}, {"a", "2"}, {"\x1b", ""}}, "> "),
            "> größe  1\n> a      2\n> \\x1b\n");
}

}  // namespace
}  // namespace fenc::client
