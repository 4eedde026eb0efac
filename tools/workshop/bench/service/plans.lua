-- For wrk: plans for many models, GPUs and workloads. One in ten carries a config, and one in a
-- hundred a config that the service has not seen, so that its cache keeps turning over.

local presets = { "llama-3.1-8b", "llama-3.1-70b", "qwen3-32b", "mixtral-8x7b", "deepseek-v3" }
local gpus = { "h100", "h200", "b200", "l40s" }
local counts = { 1, 2, 4, 8 }
local config = [[{"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336,
  "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
  "max_position_embeddings": 131072, "torch_dtype": "bfloat16", "vocab_size": %d}]]

local function pick(choices)
  return choices[math.random(#choices)]
end

local function model()
  local draw = math.random(100)
  if draw == 1 then
    return config:format(math.random(32000, 256000))
  elseif draw <= 10 then
    return config:format(128256)
  end
  return '"' .. pick(presets) .. '"'
end

function request()
  local body = ('{"model": %s, "gpu": "%s", "gpus": %d, "context": %d, "concurrency": %d}'):format(
    model(), pick(gpus), pick(counts), math.random(1024, 32768), math.random(32))
  return wrk.format("POST", "/v1/plan", nil, body)
end
