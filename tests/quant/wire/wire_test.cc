#include "quant/wire/wire.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/json.h"
#include "quant/layout/dtype.h"
#include "quant/layout/wire.h"
#include "quant/tensor/tensor.h"
#include "tests/quant/tensor/fixture.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;

std::string Message(const Tensor& tensor, const WireOptions& options) {
  return std::string(SerializeTensor(tensor.view(), options).value());
}

std::vector<std::string> Chunks(const Tensor& tensor, const WireOptions& options, int64_t bytes) {
  const std::vector<absl::Cord> cords =
      SerializeTensorStream(tensor.view(), options, bytes).value();
  return {cords.begin(), cords.end()};
}

absl::StatusOr<std::vector<WireTensor>> ReadChunks(const std::vector<std::string>& chunks) {
  return DeserializeTensorStream(std::vector<std::string_view>(chunks.begin(), chunks.end()));
}

// Protobuf merges messages that follow each other, so appending a field overrides it.
absl::StatusOr<WireTensor> ReadWith(const std::string& message, std::string_view hex_fields) {
  std::string fields;
  EXPECT_TRUE(absl::HexStringToBytes(hex_fields, &fields));
  return DeserializeTensor(message + fields);
}

class HivemindTest : public testing::Test {
 protected:
  static WireOptions OptionsOf(const JsonNode& example) {
    return {.compression = example["compression"].Parse(ParseCompression).value(),
            .requires_grad = example["requires_grad"].Bool().value(),
            .legacy_bfloat16 = example["legacy_bfloat16"].Bool().value()};
  }

  void SetUp() override { ASSERT_EQ(examples.size(), 17); }

  JsonDocument fixture = ReadFixture("tests/quant/wire/hivemind.json");
  std::vector<JsonNode> examples = fixture.root()["cases"].Items().value();
};

TEST_F(HivemindTest, ItsMessagesDecodeToTheSameBits) {
  for (const JsonNode& example : examples) {
    SCOPED_TRACE(example.Path());
    ASSERT_OK_AND_ASSIGN(const WireTensor read, DeserializeTensor(Base64Bytes(example["message"])));
    ExpectIdentical(read.tensor, FixtureTensor(example["decoded"]));
    EXPECT_EQ(read.requires_grad, OptionsOf(example).requires_grad);
  }
}

TEST_F(HivemindTest, OursAreTheSameBytesUpToSummationOrder) {
  for (const JsonNode& example : examples) {
    SCOPED_TRACE(example.Path());
    const WireOptions options = OptionsOf(example);
    const std::string theirs = Base64Bytes(example["message"]);
    const std::string ours = Message(FixtureTensor(example["tensor"]), options);
    EXPECT_EQ(ours.size(), theirs.size());
    if (options.compression == Compression::kNone || options.compression == Compression::kFloat16) {
      EXPECT_EQ(ours, theirs);
      continue;
    }
    ASSERT_OK_AND_ASSIGN(const WireTensor read, DeserializeTensor(ours));
    const Tensor decoded = FixtureTensor(example["decoded"]);
    EXPECT_EQ(read.tensor.dtype(), decoded.dtype());
    EXPECT_EQ(read.requires_grad, options.requires_grad);
    EXPECT_THAT(NumbersOf(read.tensor), Pointwise(FloatNear(1e-5F), NumbersOf(decoded)));
  }
}

TEST_F(HivemindTest, StreamsAreTheSameBytes) {
  std::vector<std::string> stream;
  std::vector<Tensor> sent;
  for (const JsonNode& example : examples) {
    const JsonNode chunks = example["chunks_of_100"];
    if (!chunks.present()) continue;
    std::vector<std::string> theirs(chunks.size());
    for (size_t i = 0; i < chunks.size(); ++i) theirs[i] = Base64Bytes(chunks[i]);
    sent.push_back(FixtureTensor(example["tensor"]));
    EXPECT_EQ(Chunks(sent.back(), OptionsOf(example), 100), theirs) << example.Path();
    stream.insert(stream.end(), theirs.begin(), theirs.end());
  }
  ASSERT_OK_AND_ASSIGN(const std::vector<WireTensor> received, ReadChunks(stream));
  ASSERT_EQ(received.size(), 7);
  for (size_t i = 0; i < received.size(); ++i) ExpectIdentical(received[i].tensor, sent[i]);
}

TEST_F(HivemindTest, DamagedMessagesNeverOutgrowTheirBytes) {
  std::mt19937 generator(1);
  for (const JsonNode& example : examples) {
    const std::string message = Base64Bytes(example["message"]);
    for (int trial = 0; trial < 200; ++trial) {
      // The lengths and the shape lie near the two ends.
      std::string damaged = message;
      const size_t offset = generator() % std::min<size_t>(message.size(), 24);
      damaged[trial % 2 == 0 ? offset : message.size() - 1 - offset] =
          static_cast<char>(generator());
      const absl::StatusOr<WireTensor> read = DeserializeTensor(damaged);
      if (read.ok()) {
        EXPECT_LE(read->tensor.bytes(), 8 * std::ssize(damaged));
      } else {
        EXPECT_THAT(read, IsBadInput(""));
      }
    }
  }
}

TEST(WireTest, EmptyAndConstantTensorsSurviveEveryType) {
  for (Compression compression : kCompressions) {
    for (const Shape& shape : {Shape{0, 4}, Shape{4, 0}, Shape{1}, Shape{2, 4099}}) {
      const Tensor tensor = MakeTensor(shape, {2.5F});
      ASSERT_OK_AND_ASSIGN(const WireTensor read,
                           DeserializeTensor(Message(tensor, {compression})));
      ExpectIdentical(read.tensor, tensor);
    }
  }
}

TEST(WireTest, QuantilesOfChunksFillTheBucketsEvenly) {
  std::mt19937 generator(1);
  std::vector<float> values(200'704);
  for (float& value : values) value = std::exponential_distribution<float>()(generator);
  const std::string message =
      Message(MakeTensor({std::ssize(values)}, values),
              {.compression = Compression::kQuantile8Bit, .cpu = {.threads = 2}});
  constexpr size_t kFirstIndex = 4 + 8 + 1024;
  std::vector<float> counts(256);
  for (char index : message.substr(kFirstIndex, values.size()))
    ++counts[static_cast<uint8_t>(index)];
  EXPECT_THAT(counts, Each(FloatNear(784, 200)));
}

TEST(WireTest, BytesPerTokenAreThoseOfARealBuffer) {
  const Tensor token = MakeTensor({1, 1, 5000}, {1, 2}, Dtype::kFloat16);
  for (Compression compression : kCompressions) {
    EXPECT_EQ(WireBytesPerToken(compression, Dtype::kFloat16, 5000),
              Chunks(token, {compression}, 1).size());
  }
  EXPECT_FALSE(WireBytesPerToken(Compression::kFloat16, Dtype::kBfloat16, 5000));
}

TEST(WireTest, RefusalsNameWhatWouldWork) {
  const auto send = [](const Tensor& tensor, const WireOptions& options) {
    return SerializeTensor(tensor.view(), options);
  };
  for (Compression compression : {Compression::kFloat16, Compression::kMeanStd16Bit}) {
    EXPECT_THAT(
        send(MakeTensor({2}, {1}, Dtype::kBfloat16), {compression}),
        IsBadInput(
            "bfloat16 tensors; use one of NONE, QUANTILE_8BIT, UNIFORM_8BIT, BLOCKWISE_8BIT"));
  }
  for (Compression compression :
       {Compression::kQuantile8Bit, Compression::kUniform8Bit, Compression::kBlockwise8Bit}) {
    EXPECT_THAT(send(MakeTensor({2}, {1, NAN}), {compression}), IsBadInput("NaN or infinite"));
  }
  EXPECT_THAT(send(MakeTensor({}, {1}), {Compression::kMeanStd16Bit}), IsBadInput("scalar"));
  EXPECT_THAT(send(MakeTensor({1LL << 32, 0}, {1}), {}), IsBadInput("32 bits"));
  EXPECT_THAT(send(MakeTensor(Shape(65, 1), {1}), {}), IsBadInput("the limit is 64"));
  EXPECT_THAT(send(Tensor::Allocate(Dtype::kFloat8E4M3, {0}).value(), {}), IsBadInput("no dtype"));
  EXPECT_THAT(send(Tensor::Allocate(Dtype::kInt32, {0}).value(), {.requires_grad = true}),
              IsBadInput("no gradient"));
  EXPECT_THAT(SerializeTensorStream(MakeTensor({1}, {1}).view(), {}, 0), IsBadInput("chunk_bytes"));
  EXPECT_THAT(ParseCompression("blockwise-8bit"), IsOkAndHolds(Compression::kBlockwise8Bit));
  EXPECT_THAT(ParseCompression("FLOAT61"), IsBadInput("FLOAT16"));

  // Refused by its shape: the values are never read.
  const Shape huge = {1 << 29};
  EXPECT_THAT(SerializeTensor({{Dtype::kFloat32, nullptr, huge[0]}, huge}),
              IsBadInput("send a stream"));
}

TEST(WireTest, LengthsAreCheckedBeforeAllocating) {
  const Tensor tensor = MakeTensor({3}, {1});
  const std::string plain = Message(tensor, {});
  EXPECT_THAT(ReadWith(plain, "10ffffffff0f"),
              IsBadInput("has 12 bytes, but float32 [3, 4294967295]"));
  EXPECT_THAT(ReadWith(plain, "10ffffffff0f10ffffffff0f"), IsBadInput("too large"));
  EXPECT_THAT(ReadWith(plain, "0affffffff07"), IsBadInput("cut short"));
  EXPECT_THAT(ReadWith(plain, "2806"), IsBadInput("unknown compression type 6"));
  EXPECT_THAT(ReadWith(plain, "22021b41"), IsBadInput("unknown dtype '\\x1"));
  EXPECT_THAT(DeserializeTensor(""), IsBadInput("no dtype"));

  std::string blockwise = Message(tensor, {Compression::kBlockwise8Bit});
  blockwise[3] = 9;
  EXPECT_THAT(DeserializeTensor(blockwise), IsBadInput("counts 9 blocks of 4096, not 1"));
}

TEST(WireTest, ALostChunkIsNoticed) {
  std::vector<std::string> chunks = Chunks(MakeTensor({3}, {1}), {}, 4);
  EXPECT_THAT(DeserializeTensor(chunks[0]), IsBadInput("the first of a stream's 3 chunks"));
  EXPECT_THAT(ReadChunks({chunks[1], chunks[2]}), IsBadInput("a later chunk"));
  chunks.pop_back();
  EXPECT_THAT(ReadChunks(chunks), IsBadInput("tensor 0 of the stream: the buffer has 8 bytes"));
}

}  // namespace
}  // namespace blockfit
