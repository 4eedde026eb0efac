#include "planner/spec/presets.h"

#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "quant/base/json.h"
#include "tests/planner/inventory/inventory_of.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

// As transformers counts them, from each repository's whole config.
constexpr struct {
  std::string_view name;
  int64_t parameters;
} kPublished[] = {
    {"all-minilm-l6-v2", 22'713'216},
    {"bge-large-en", 335'141'888},
    {"bge-reranker-v2-m3", 567'755'777},
    {"bloom-176b", 176'247'271'424},
    {"codellama-34b", 33'743'970'304},
    {"deepseek-r1", 671'026'404'352},
    {"deepseek-v2-lite", 15'706'484'224},
    {"deepseek-v3", 671'026'404'352},
    {"deepseek-v3.1", 671'026'404'352},
    {"deepseek-v3.1-nvfp4", 671'026'404'352},
    {"deepseek-v3.2", 671'877'929'216},
    {"deepseek-v3.2-nvfp4", 671'877'929'216},
    {"deepseek-v4-flash", 284'332'230'231},
    {"deepseek-v4-flash-nvfp4", 284'332'230'231},
    {"deepseek-v4-pro", 1'572'997'179'491},
    {"deepseek-v4-pro-nvfp4", 1'572'997'179'491},
    {"devstral-2-123b-2512", 125'025'988'608},
    {"devstral-small-2-24b-2512", 24'011'361'280},
    {"devstral-small-2507", 23'572'403'200},
    {"e5-mistral-7b-instruct", 7'110'660'096},
    {"ernie-4.5-21b-a3b-pt", 21'825'437'888},
    {"exaone-4.0-32b", 32'003'216'384},
    {"falcon-40b", 41'303'293'952},
    {"gemma-2-27b", 27'227'128'320},
    {"gemma-2-2b", 2'614'341'888},
    {"gemma-2-9b", 9'241'705'984},
    {"gemma-3-1b", 999'885'952},
    {"gemma-3-27b", 27'432'406'640},
    {"gemma-3-4b", 4'300'079'472},
    {"gemma-4-12b", 11'959'730'176},
    {"gemma-4-26b-a4b", 25'805'933'872},
    {"gemma-4-26b-a4b-nvfp4", 25'805'933'872},
    {"gemma-4-31b", 31'273'086'512},
    {"gemma-4-31b-nvfp4", 31'273'086'512},
    {"gemma-4-e2b", 5'104'297'504},
    {"glm-4.5", 352'797'814'784},
    {"glm-4.5-air", 106'852'245'504},
    {"glm-4.5v", 107'710'927'360},
    {"glm-4.7", 352'797'814'784},
    {"glm-4.7-flash", 29'943'390'976},
    {"glm-4.7-fp8", 352'797'814'784},
    {"glm-5", 743'911'199'232},
    {"glm-5-fp8", 743'911'199'232},
    {"glm-5-nvfp4", 743'911'199'232},
    {"glm-5.1", 743'911'199'232},
    {"glm-5.1-fp8", 743'911'199'232},
    {"glm-5.1-nvfp4", 743'911'199'232},
    {"glm-5.2", 743'377'000'704},
    {"glm-5.2-fp8", 743'377'000'704},
    {"glm-5.2-nvfp4", 743'377'000'704},
    {"gpt-oss-120b", 116'829'156'672},
    {"gpt-oss-20b", 20'914'757'184},
    {"gpt2", 124'439'808},
    {"granite-3.3-8b", 8'170'864'640},
    {"granite-3.3-8b-fp8", 8'170'864'640},
    {"hy3-preview", 295'033'528'320},
    {"kimi-k2", 1'026'408'209'408},
    {"kimi-k2.5", 1'026'879'353'328},
    {"kimi-k2.5-nvfp4", 1'026'879'353'328},
    {"kimi-k2.6", 1'026'879'353'328},
    {"kimi-k2.6-nvfp4", 1'026'879'353'328},
    {"kimi-k2.7-code-nvfp4", 1'026'879'353'328},
    {"kimi-linear-48b-a3b", 49'122'675'072},
    {"lfm2.5-8b-a1b", 8'467'856'128},
    {"llama-2-13b", 13'015'864'320},
    {"llama-2-70b", 68'976'648'192},
    {"llama-2-7b", 6'738'415'616},
    {"llama-3-70b", 70'553'706'496},
    {"llama-3-8b", 8'030'261'248},
    {"llama-3.1-405b", 405'853'388'800},
    {"llama-3.1-405b-fp8", 405'853'388'800},
    {"llama-3.1-70b", 70'553'706'496},
    {"llama-3.1-70b-fp8", 70'553'706'496},
    {"llama-3.1-8b", 8'030'261'248},
    {"llama-3.1-8b-nvfp4", 8'030'261'248},
    {"llama-3.2-1b", 1'235'814'400},
    {"llama-3.2-3b", 3'212'749'824},
    {"llama-3.3-70b", 70'553'706'496},
    {"llama-4-maverick-17b-128e-fp8", 401'583'781'376},
    {"llama-4-scout-17b-16e", 108'641'793'536},
    {"llama-4-scout-17b-16e-fp8-dynamic", 108'641'793'536},
    {"llava-1.5-7b", 7'063'427'072},
    {"mimo-v2-flash", 308'778'768'832},
    {"minimax-m2.1", 228'689'748'992},
    {"minimax-m2.5", 228'689'748'992},
    {"minimax-m2.5-nvfp4", 228'689'748'992},
    {"minimax-m2.7", 228'689'748'992},
    {"minimax-m2.7-nvfp4", 228'689'748'992},
    {"minimax-m3", 427'040'132'864},
    {"mistral-7b", 7'241'732'096},
    {"mistral-7b-v0.3", 7'248'023'552},
    {"mistral-nemo-2407", 12'247'782'400},
    {"mixtral-8x22b", 140'620'634'112},
    {"mixtral-8x7b", 46'702'792'704},
    {"multilingual-e5-large", 559'890'432},
    {"nemotron-3-nano-30b-a3b", 31'577'937'344},
    {"nemotron-3-nano-30b-a3b-nvfp4", 31'577'937'344},
    {"nemotron-3-nano-4b", 3'973'556'832},
    {"nemotron-3-ultra-550b-a55b", 549'308'968'960},
    {"nemotron-3.5-lightning-30b-a3b-nvfp4", 31'577'937'344},
    {"olmo-3.1-32b", 32'233'522'176},
    {"opt-125m", 125'239'296},
    {"phi-2", 2'779'683'840},
    {"phi-3-mini-4k", 3'821'079'552},
    {"phi-3.5-mini", 3'821'079'552},
    {"phi-4", 14'659'507'200},
    {"phi-4-mini", 3'836'021'760},
    {"qwen2-7b", 7'615'616'512},
    {"qwen2-vl-2b", 2'208'985'600},
    {"qwen2-vl-2b-awq", 2'208'985'600},
    {"qwen2.5-0.5b", 494'032'768},
    {"qwen2.5-14b", 14'770'033'664},
    {"qwen2.5-32b", 32'763'876'352},
    {"qwen2.5-32b-gptq-int4", 32'763'876'352},
    {"qwen2.5-3b", 3'085'938'688},
    {"qwen2.5-72b", 72'706'203'648},
    {"qwen2.5-7b", 7'615'616'512},
    {"qwen2.5-vl-7b", 8'292'166'656},
    {"qwen3-0.6b", 596'049'920},
    {"qwen3-0.6b-gptq-int8", 596'049'920},
    {"qwen3-1.7b", 1'720'574'976},
    {"qwen3-14b", 14'768'307'200},
    {"qwen3-235b-a22b", 235'093'634'560},
    {"qwen3-235b-a22b-fp8", 235'093'634'560},
    {"qwen3-235b-a22b-instruct-2507", 235'093'634'560},
    {"qwen3-235b-a22b-nvfp4", 235'093'634'560},
    {"qwen3-30b-a3b", 30'532'122'624},
    {"qwen3-30b-a3b-fp8", 30'532'122'624},
    {"qwen3-30b-a3b-gptq-int4", 30'532'122'624},
    {"qwen3-30b-a3b-instruct-2507", 30'532'122'624},
    {"qwen3-32b", 32'762'123'264},
    {"qwen3-32b-fp8", 32'762'123'264},
    {"qwen3-4b", 4'022'468'096},
    {"qwen3-4b-awq", 4'022'468'096},
    {"qwen3-8b", 8'190'735'360},
    {"qwen3-8b-fp8", 8'190'735'360},
    {"qwen3-coder-30b-a3b", 30'532'122'624},
    {"qwen3-coder-480b-a35b", 480'154'875'392},
    {"qwen3-coder-next", 79'674'391'296},
    {"qwen3-embedding-0.6b", 595'776'512},
    {"qwen3-embedding-8b", 8'188'515'328},
    {"qwen3-next-80b-a3b", 79'674'391'296},
    {"qwen3-vl-235b-a22b", 235'670'022'896},
    {"qwen3-vl-2b", 2'127'532'032},
    {"qwen3-vl-30b-a3b", 31'070'754'032},
    {"qwen3-vl-32b", 33'357'390'064},
    {"qwen3-vl-4b", 4'437'815'808},
    {"qwen3-vl-8b", 8'767'123'696},
    {"qwen3.5-0.8b", 852'985'920},
    {"qwen3.5-122b-a10b", 122'562'817'776},
    {"qwen3.5-122b-a10b-fp8", 122'562'817'776},
    {"qwen3.5-122b-a10b-nvfp4", 122'562'817'776},
    {"qwen3.5-27b", 27'356'728'560},
    {"qwen3.5-35b-a3b", 35'107'181'936},
    {"qwen3.5-397b-a17b", 396'802'360'816},
    {"qwen3.5-397b-a17b-nvfp4", 396'802'360'816},
    {"qwen3.6-27b", 27'356'728'560},
    {"qwen3.6-27b-nvfp4", 27'356'728'560},
    {"qwen3.6-35b-a3b", 35'107'181'936},
    {"qwen3.6-35b-a3b-nvfp4", 35'107'181'936},
    {"qwen3.8-27b", 27'356'728'560},
    {"seed-oss-36b", 36'151'104'512},
    {"smollm3-3b-base", 3'075'098'624},
    {"tinyllama-1.1b-chat-v1.0", 1'100'048'384},
    {"voxtral-mini-3b-2507", 4'676'271'104},
    {"whisper-small", 241'734'912},
};

TEST(PresetsTest, HaveThePublishedSizes) {
  EXPECT_EQ(Presets().size(), std::size(kPublished));
  for (const auto& [name, parameters] : kPublished) {
    ASSERT_TRUE(FindPreset(name)) << name;
    ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOfText(FindPreset(name)->config));
    EXPECT_EQ(CountParameters(model), parameters) << name;
  }
}

TEST(PresetsTest, AreFoundInAnyLetterCase) {
  EXPECT_EQ(FindPreset("Llama-3.1-70B")->name, "llama-3.1-70b");
  EXPECT_EQ(FindPreset("llama-3.1"), std::nullopt);
}

TEST(PresetsTest, AreFoundByTheirWholeHubIds) {
  for (const Preset& preset : Presets()) {
    ASSERT_OK_AND_ASSIGN(const JsonDocument config, JsonDocument::Parse(preset.config, "preset"));
    const std::string id = HubIdOf(preset);
    EXPECT_THAT(config.root()["_name_or_path"].String(), IsOkAndHolds(id));
    EXPECT_EQ(FindPresetByHubId(absl::AsciiStrToUpper(id)).value_or(Preset{}).name, preset.name);
  }
  EXPECT_EQ(FindPresetByHubId("Qwen/Qwen3-32"), std::nullopt);
}

}  // namespace
}  // namespace blockfit
