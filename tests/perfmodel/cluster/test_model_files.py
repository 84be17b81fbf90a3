"""The model readers, against the published parameter counts of well-known shapes."""

import json

import pytest

from waferfold.perfmodel.cluster.models.files import load_model
from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.perfmodel.cluster.models.shape_options import shape_from_options
from waferfold.support.errors import InputError
from waferfold.support.yaml_documents import read_yaml


def config(family, layers, hidden, heads, vocab, ffn=None, kv_heads=None, **more):
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    sizes |= {"vocab_size": vocab, "intermediate_size": ffn, "num_key_value_heads": kv_heads}
    return {"model_type": family, **{key: size for key, size in sizes.items() if size}, **more}


def bert(task):
    tables = {"max_position_embeddings": 512, "type_vocab_size": 2}
    return config("bert", 12, 768, 12, 30522, 3072, architectures=[task], **tables)


GPT2 = {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12}
GPT2 |= {"vocab_size": 50257, "n_positions": 1024}
LLAMA = config("llama", 32, 4096, 32, 32000, 11008, max_position_embeddings=4096)
MIXTRAL = config("mixtral", 32, 4096, 32, 32000, 14336, 8)
MIXTRAL |= {"num_local_experts": 8, "num_experts_per_tok": 2}
OPT = config("opt", 24, 1024, 16, 50272, ffn_dim=4096, max_position_embeddings=2048)
QWEN2_MOE = config("qwen2_moe", 24, 2048, 16, 151936, 5632, 16, num_experts=60)
QWEN2_MOE |= {"num_experts_per_tok": 4, "moe_intermediate_size": 1408}
QWEN2_MOE |= {"shared_expert_intermediate_size": 5632}
QWEN3_MOE = config("qwen3_moe", 48, 2048, 32, 151936, 6144, 4, head_dim=128, num_experts=128)
QWEN3_MOE |= {"num_experts_per_tok": 8, "moe_intermediate_size": 768}
FALCON_40B = (60, 8192, 128, 65024)
REFINEDWEB_7B = config("RefinedWebModel", 32, 4544, 71, 65024, multi_query=True, parallel_attn=True)

PUBLISHED = {
    "gpt2": (GPT2, 124_439_808),
    "santacoder": (
        config("gpt2", 24, 2048, 16, 49280, n_positions=2048, attention_head_type="multiquery"),
        1_124_886_528,
    ),
    "gpt-j-6b": (config("gptj", 28, 4096, 16, 50400), 6_050_882_784),
    "pythia-160m": (config("gpt_neox", 12, 768, 12, 50304, 3072), 162_322_944),
    "opt-350m": (OPT | {"word_embed_proj_dim": 512, "do_layer_norm_before": False}, 331_196_416),
    "bloom-560m": (config("bloom", 24, None, 16, 250880, n_embed=1024), 559_214_592),
    "falcon-7b": (config("falcon", 32, 4544, 71, 65024), 6_921_720_704),
    "falcon-40b": (
        config("falcon", *FALCON_40B, new_decoder_architecture=True, num_kv_heads=8),
        41_303_293_952,
    ),
    "refinedweb-40b": (
        config("RefinedWeb", *FALCON_40B, n_head_kv=8, parallel_attn=True),
        41_303_293_952,
    ),
    "refinedweb-7b": (REFINEDWEB_7B | {"num_kv_heads": 71}, 6_921_720_704),
    "refinedweb-7b, said to be ungrouped": (
        REFINEDWEB_7B | {"n_head_kv": 71, "new_decoder_architecture": False},
        6_921_720_704,
    ),
    "falcon-rw-1b": (
        config("falcon", 24, 2048, 32, 50304, bias=True, multi_query=False, parallel_attn=False),
        1_311_625_216,
    ),
    "llama-2-7b": (LLAMA, 6_738_415_616),
    "mistral-7b": (config("mistral", 32, 4096, 32, 32000, 14336, 8), 7_241_732_096),
    "mixtral-8x7b": (MIXTRAL, 46_702_792_704),
    "qwen2-7b": (config("qwen2", 28, 3584, 28, 152064, 18944, 4), 7_615_616_512),
    "qwen1.5-moe": (QWEN2_MOE, 14_315_784_192),
    "qwen3-0.6b": (
        config("qwen3", 28, 1024, 16, 151936, 3072, 8, tie_word_embeddings=True),
        596_049_920,
    ),
    "qwen3-30b-a3b": (QWEN3_MOE, 30_532_122_624),
    "bert": (bert("BertModel"), 109_482_240),
    "bert-masked": (bert("BertForMaskedLM"), 109_514_298),
    "bert-pretraining": (bert("BertForPreTraining"), 110_106_428),
}

SMALL = "hidden_size: 768, num_hidden_layers: 12, num_heads: 12, filter_size: 3072"
OLD_GPT2 = f"model: {{{SMALL}, vocab_size: 50257, max_position_embeddings: 1024}}\n"
NEW_MIXTRAL = """
trainer:
  init:
    model:
      name: mixtral
      vocab_size: 32000
      hidden_size: 4096
      num_hidden_layers: 32
      num_heads: 32
      filter_size: 14336
      nonlinearity: swiglu
      norm_type: rmsnorm
      position_embedding_type: rotary
      max_position_embeddings: 4096
      share_embedding_weights: false
      use_ffn_bias: false
      use_ffn_bias_in_attention: false
      use_projection_bias_in_attention: false
      attention_module: multiquery_attention
      extra_attention_params: {num_kv_groups: 8}
      moe: {num_experts: 8, top_k: 2}
    sparsity: {sparsity: 0.5}
  fit:
    val_dataloader: &loader {batch_size: 4}
    train_dataloader: {<<: *loader, batch_size: 96}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        is_yaml = isinstance(content, str)
        path = tmp_path / ("params.yaml" if is_yaml else "config.json")
        path.write_text(content if is_yaml else json.dumps(content))
        return load_model(path)

    return write_and_load


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_config_gives_the_published_count(load, name):
    document, parameters = PUBLISHED[name]
    assert load(document).parameters == parameters


def test_a_token_uses_only_some_experts(load):
    assert load(MIXTRAL).active_parameters == pytest.approx(12.9e9, rel=0.005)
    assert load(QWEN2_MOE).active_parameters == pytest.approx(2.7e9, rel=0.01)
    assert (
        load(QWEN3_MOE | {"decoder_sparse_step": 2, "mlp_only_layers": [0, 1]}).expert_layers == 23
    )


def test_a_long_context_is_no_default_length(load):
    stretched = LLAMA | {"max_position_embeddings": 131072}
    scaling = {"rope_scaling": {"original_max_position_embeddings": 8192}}
    assert [load(c).seq for c in (LLAMA, stretched, stretched | scaling)] == [4096, None, 8192]


def test_the_new_zoo_layout(load):
    shape = load(NEW_MIXTRAL)
    assert shape.parameters == 46_702_792_704
    assert (shape.batch, shape.seq, shape.sparsity, shape.experts_used) == (96, 4096, 0.5, 2)


def test_the_old_zoo_layout(load):
    groups = "sparsity: [{type: static, sparsity: 0.75}, {sparsity: 75e-2}]\n"
    shape = load(OLD_GPT2 + groups + "train_input: {batch_size: 32, max_sequence_length: 512}")
    assert (shape.parameters, shape.batch, shape.seq, shape.sparsity) == (
        124_439_808,
        32,
        512,
        0.75,
    )


@pytest.mark.parametrize(
    ("section", "level"),
    [
        ("{sparsity: 0.5, param_filter: ['*_dense_layer.weight', '*linear_layer.weight']}", 0.5),
        ("{sparsity: 0.5, param_name_patterns: ['.*proj_[qkv]_', 'output_dense', '.*ffn']}", 0.5),
        ("{sparsity: 0.5, groups: [{sparsity: 0.5, param_filter: '*attn*'}, 0.5]}", 0.5),
        ("{sparsity: {type: constant, value: 0.5}}", 0.5),
        ("{sparsity: 0.5, param_filter: '*proj_q_dense_layer.weight'}", None),
        ("{sparsity: 0.5, param_filter: '*layers.0.*'}", None),
        ("{sparsity: 0.5, param_name_patterns: '.*linear_layer.weight'}", None),
        ("{sparsity: 0.5, param_filter: ['*layers.0.*', '*layers.11.*']}", None),
        ("{sparsity: 0.5, param_name_patterns: '^model.+weight$'}", 0.5),
        ("{sparsity: 0.5, param_name_patterns: ['^proj', '^linear_layer']}", None),
        ("{sparsity: 0.5, param_name_patterns: ['dense_layer$', 'linear_layer$']}", None),
        ("{sparsity: 0.5, param_name_patterns: 'layers.*1*t$'}", None),
        ("[{sparsity: 0.5}, {sparsity: 0.9}]", None),
        ("{sparsity: {type: linear, init: 0, slope: 0.1}}", None),
    ],
)
def test_sparsity_is_a_default_only_as_one_level_on_all_matrices(load, section, level):
    assert load(f"{OLD_GPT2}sparsity: {section}").sparsity == level


@pytest.mark.parametrize(
    ("keys", "missed"),
    [
        ("nonlinearity: swiglu", "*linear_layer_for_glu.weight"),
        ("moe: {num_experts: 4, top_k: 2}", "*expert_weights"),
    ],
)
def test_the_usual_filter_misses_gates_and_experts(load, keys, missed):
    model = f"model: {{{SMALL}, vocab_size: 1000, max_position_embeddings: 64, {keys}}}\n"
    usual = ["*_dense_layer.weight", "*linear_layer.weight"]
    for globs, level in (usual, None), ([*usual, missed], 0.5):
        assert load(f"{model}sparsity: {{sparsity: 0.5, param_filter: {globs}}}").sparsity == level


def test_a_schedule_stops_only_what_needs_its_level(cli, tmp_path):
    (tmp_path / "m.yaml").write_text(OLD_GPT2 + "sparsity: {sparsity: {type: linear, slope: 0.1}}")
    cli("train m.yaml --batch 64").refused("schedule", "--sparsity")
    assert "50% sparse" in cli("train m.yaml --batch 64 --sparsity 0.5").out
    assert "runs dense" in cli("train m.yaml --batch 64 --machine dgx-a100").err
    assert cli("compare train m.yaml --batch 64 --machine cs2").status == 0


def test_a_model_with_code_of_its_own_gets_a_warning(load):
    with pytest.warns(UserWarning, match="plain llama, with 6,738,415,616"):
        load(LLAMA | {"auto_map": {"AutoModel": "modeling_mine.Mine"}})


def test_bert_does_not_project_every_token(load):
    keys = "vocab_size: 30522, max_position_embeddings: 512, encoder_nonlinearity: gelu"
    shape = load(f"model: {{{SMALL}, {keys}}}")
    assert shape.parameters == 110_106_428
    assert not shape.vocab_projection
    assert not load(bert("BertForMaskedLM")).vocab_projection


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LLAMA | {"model_type": "rwkv"}, "family 'rwkv' is not supported"),
        ({"hidden_size": 8}, "'model_type' is missing"),
        ({"model_type": "deepseek_v2"}, "'num_experts_per_tok' is missing"),
        ({"model_type": "new", "text_config": {"hidden_size": 8}}, "has no model_type"),
        ({"model_type": "mpt", "expansion_ratio": "big"}, "expansion_ratio must be a number"),
        ({"model_type": "mpt", "attn_config": {"attn_type": "grouped"}}, "'grouped'"),
        (NEW_MIXTRAL.replace("swiglu", "swigul"), "Did you mean 'swiglu'"),
        (NEW_MIXTRAL.replace("rmsnorm", "adalayer"), "unknown norm_type"),
        (NEW_MIXTRAL.replace("top_k: 2", "routing_algorithm: hash"), "'hash' is not supported"),
        (OLD_GPT2 + "train_input: {data_processor: DpoHDF5DataProcessor}", "Dpo"),
        ("model: {hidden_size: 64}", "'num_heads' is missing"),
        (LLAMA | {"hidden_size": 40.5}, "hidden_size must be a whole number"),
        (LLAMA | {"tie_word_embeddings": "no"}, "true or false"),
        (bert("BertForSorting"), "'BertForSorting' is not supported"),
        (NEW_MIXTRAL.replace("name: mixtral", "name: t5"), "family 't5' is not supported"),
        ("model: {d_model: 512, d_kv: 64}", "T5"),
        ("optimizer: {}", "not a Model Zoo file"),
        (LLAMA | {"num_local_experts": 8}, "has no experts"),
        (GPT2 | {"attention_head_type": "grouped"}, "unknown attention_head_type"),
        (OLD_GPT2 + "sparsity: {sparsity: half}", "must be a number"),
        (OLD_GPT2 + "sparsity: 75", "below 1"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_names_and_folders(tmp_path):
    assert load_model("gpt3-1.3b").parameters == 1_315_723_264
    assert load_model("GPT3_175B").parameters == pytest.approx(174.6e9, rel=0.001)
    with pytest.raises(InputError, match="Did you mean 'gpt3-175b'"):
        load_model("gtp3-175b")
    with pytest.raises(InputError, match=r"cannot read .*config\.json"):
        load_model(tmp_path)
    for folder, name in {
        "GPT2-small": "GPT2-small",
        "hf": "gpt-124m",
        "0a1b" * 10: "gpt-124m",
        "checkpoint-500": "gpt-124m",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "config.json").write_text(json.dumps(GPT2))
        assert load_model(str(tmp_path / folder)).name == name


def test_llama_3_by_name_has_the_published_counts():
    counts = [load_model(f"llama3-{size}").parameters for size in ("8b", "70b", "405b")]
    assert counts == [8_030_261_248, 70_553_706_496, 405_853_388_800]


def test_a_shape_from_options_alone():
    sizes = {"layers": "32", "hidden": "4096", "heads": "32"}
    assert shape_from_options(None, **sizes).parameters == load_model("gpt3-6.7b").parameters
    llama = shape_from_options(None, **sizes, ffn="11008", vocab="32000", gated=True, untied=True)
    assert llama.parameters == 6_738_415_616
    with pytest.raises(InputError, match="lacks --hidden, --heads"):
        shape_from_options(None, layers="2", hidden=None)


def test_derived_sizes_follow_the_options(load):
    grown = shape_from_options(load_model("gpt3-125m"), layers="24", hidden="2048", heads="16")
    assert (grown.parameters, grown.kv_heads, grown.head_dim) == (1_315_723_264, 16, 128)
    assert shape_from_options(load(MIXTRAL), layers="64").expert_layers == 64
    assert shape_from_options(load(MIXTRAL), ffn="1024").expert_ffn == 1024
    assert shape_from_options(load(MIXTRAL), experts="0").parameters == 7_241_732_096
    assert shape_from_options(load(LLAMA), gated=False, untied=False) == load(LLAMA)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heads": 0}, "heads must be a whole number"),
        ({"layers": True}, "layers must be a whole number"),
        ({"layers": 10**9}, "above the limit"),
        ({"heads": 7}, "multiple of heads"),
        ({"kv_heads": 3}, "multiple of kv_heads"),
        ({"experts": 4}, "give experts_used"),
        ({"experts_used": 2}, "no experts"),
        ({"experts": 4, "experts_used": 5}, "at most experts"),
        ({"sparsity": 1.0}, "below 1"),
        ({"sparsity": float("nan")}, "below 1"),
    ],
)
def test_an_impossible_shape_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        ModelShape(**{"layers": 2, "hidden": 64, "heads": 8, "vocab": 100, **change})


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "'a' twice, on line 2"),
        (ALIASES, "expands to more than"),
        ("a: &a [*a]", "nested deeper"),
        ("a: " + "[" * 600 + "]" * 600, "nested deeper"),
        ("a: !!python/name:builtins.len ''", "not valid YAML"),
        ("a: 2024-13-45", "not valid YAML"),
        ("a: 1\n---\na: 2", "2 YAML documents"),
        ("", "empty"),
        ("# only this", "top level"),
    ],
    ids=["twice", "aliases", "cycle", "deep", "tag", "date", "two", "empty", "comment"],
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "bad.yaml")


def test_keys_in_another_case_and_leading_zeros(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(GPT2 | {"n_layer": 24, "n_inner": 100}))
    keys = {key.upper(): value for key, value in GPT2.items() if key != "n_layer"}
    lines = [f"{key}: {json.dumps(value)}" for key, value in keys.items()]
    (tmp_path / "a.yaml").write_text("\n".join([*lines, "n_layer: 024", "N_Inner: 100"]))
    assert load_model(tmp_path / "a.yaml") == load_model(tmp_path / "a.json")
