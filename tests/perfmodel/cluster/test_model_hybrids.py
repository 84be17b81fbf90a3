"""Models whose layers differ, and the refusal of files that cannot be read rightly."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from waferfold import InputError, load_model, train
from waferfold.perfmodel.cluster import activations
from waferfold.perfmodel.cluster.models.hugging_face import from_hugging_face
from waferfold.perfmodel.cluster.models.shape_options import shape_from_options

pytestmark = pytest.mark.filterwarnings("ignore:the file omits", "ignore:a length of")

FILES = Path(__file__).parents[2] / "fixtures" / "models"


def config(name, **changes):
    return json.loads((FILES / f"hf-{name}.json").read_text()) | changes


@pytest.mark.parametrize("machine", ["cs3", "dgx-h100"])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("smollm3", 205376),
        ("glm4_moe", 313920),
        ("qwen3_next", 358312),
        ("qwen3_5_text", 257704),
        ("glm_moe_dsa", 324480),
        ("deepseek_v32", 324480),
        ("nemotron_h", 149400),
        ("gemma4_text", 218336),
        ("flat-qwen2_5_vl", 238656),
    ],
)
def test_a_recent_family_trains_with_the_count_of_transformers(name, parameters, machine):
    assert train(FILES / f"hf-{name}.json", machine=machine, batch=8).parameters == parameters


def test_only_layers_with_attention_cost_more_in_a_longer_sample():
    hybrid = from_hugging_face(config("qwen3_5_text"))
    assert hybrid.flops_per_token(2000) - hybrid.flops_per_token(1000) == 12 * 1000 * 4 * 16
    mamba = from_hugging_face({"model_type": "mamba2"})
    assert mamba.flops_per_token(2000) == mamba.flops_per_token(1000)
    for machine in ("cs3", "dgx-h100"):
        step = train(mamba, machine=machine, count=8, batch=8, seq=1024)
        assert "no run with Mamba-2 layers was measured" in str(step.projection)


def test_a_recurrence_counts_in_the_flops():
    shape = from_hugging_face(config("qwen3_5_text"))
    state, convolution = 3 * 4 * 16 * 16, 4 * (32 + 32 + 64)
    assert shape.state_products == 3 * (state + convolution)
    assert shape.flops_per_token(0) == 6 * (shape.used_weights + 512 * 64 + shape.state_products)


def test_sparse_attention_sees_its_choice_and_its_indexer_sees_all():
    shape, seq = from_hugging_face(config("deepseek_v32")), 500
    products = sum(4 * (24 + 16) * min(t + 0.5, 32) + 2 * 16 * (t + 0.5) for t in range(seq))
    assert 2 * shape.attention_width * shape.tokens_attended(seq) == pytest.approx(products / seq)


def test_wider_heads_count_for_more_among_windows():
    shape, seq = from_hugging_face(config("gemma4_text")), 500
    widths = sum(3 * 64 * min(t + 0.5, 64) + 128 * (t + 0.5) for t in range(seq))
    assert 4 * shape.attention_width * shape.tokens_attended(seq) == pytest.approx(widths / seq)


def test_layers_of_one_block_keep_only_what_that_block_keeps():
    sizes = {"hybrid_override_pattern": "*-*-*-", "mlp_bias": False}
    halves = from_hugging_face(config("nemotron_h", **sizes))
    whole = from_hugging_face(config("nemotron_h", model_type="arcee", num_hidden_layers=3))
    assert (halves.layers, halves.parameters) == (6, whole.parameters)
    assert halves.flops_per_token(100) == whole.flops_per_token(100)
    assert 2 * halves.matrix_edges == whole.matrix_edges
    for kept in (activations.norm_bytes, activations.matrix_bytes):
        assert 2 * kept(halves) == kept(whole)
    assert 2 * activations.score_bytes(halves, 100) == activations.score_bytes(whole, 100)


def test_embeddings_of_each_layer_are_looked_up_and_not_multiplied():
    small, large = (
        from_hugging_face(
            config("gemma4_text", hidden_size_per_layer_input=8, vocab_size_per_layer_input=rows)
        )
        for rows in (100, 1100)
    )
    assert large.parameters - small.parameters == 1000 * 4 * 8
    assert large.flops_per_token(64) == small.flops_per_token(64)


def test_gemma_4_as_transformers_saves_it():
    saved = config("gemma4_text", per_layer_config={"3": {"head_dim": 32}})
    del saved["global_head_dim"]
    assert from_hugging_face(saved).parameters == 218336


def test_what_is_taken_for_granted_is_said():
    with pytest.warns(UserWarning, match=r"hybrid_override_pattern 'ME\*-'"):
        from_hugging_face(config("nemotron_h", hybrid_override_pattern=None))
    with pytest.warns(UserWarning, match="n_routed_experts 128"):
        from_hugging_face({"model_type": "glm4_moe"})
    unknown = {"model_type": "new", "tie_word_embeddings": False, "text_config": config("smollm3")}
    with pytest.warns(UserWarning, match="differ in tie_word_embeddings"):
        assert not from_hugging_face(unknown).tied
    both_ways = from_hugging_face(config("gemma4_text", use_bidirectional_attention="all"))
    assert "looks both ways" in both_ways.caveats[0]


def test_options_change_only_what_can_follow_them():
    file = FILES / "hf-qwen3_next.json"
    more = shape_from_options(file, experts="16").parameters - load_model(file).parameters
    assert more == 4 * 8 * (3 * 64 * 32 + 64)
    with pytest.raises(InputError, match="cannot follow --layers"):
        shape_from_options(file, layers="8")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (config("qwen3_next", layer_types=["window_rnn"] * 4), "layer_types has 'window_rnn'"),
        (config("gemma4_text", layer_types=["linear_attention"] * 4), "'linear_attention'"),
        (config("qwen3_next", num_hidden_layers=6), "lists 4 layers, and the model has 6"),
        (config("qwen3_next", num_hidden_layers=10**9), "num_hidden_layers must be smaller"),
        (config("nemotron_h", hybrid_override_pattern="MX"), "hybrid_override_pattern has 'X'"),
        (config("smollm3", per_layer_config={"1": {"head_dim": 8}}), "per_layer_config is set"),
        (config("gemma4_text", per_layer_config={"1": {"skip": True}}), "sets 'skip'"),
        (config("gemma4_text", enable_moe_block=True), "'num_experts' is missing"),
        (config("smollm3", use_sliding_window=True), "use_sliding_window is set"),
        (config("smollm3", hidden_act="xielu"), "hidden_act is xielu"),
        (config("glm4_moe", num_experts=4), "different numbers of experts"),
        ({"model_type": "lfm3"}, "only if layer_types is set"),
        ({"model_type": "gemma3"}, "text_config, and the file has none"),
        ({"model_type": "gemma3", "text_config": {"head_dim": -1}}, "text_config: head_dim"),
        ({"model_type": "mixtrall"}, "Did you mean 'mixtral'"),
        ({"model_type": "new", "ssm_state_size": 8}, "leave out what it says in ssm_state_size"),
    ],
)
def test_what_is_not_modelled_is_refused_by_its_key(document, message):
    with pytest.raises(InputError, match=message):
        from_hugging_face(document)


def test_an_unknown_family_is_refused_with_options_that_describe_it(cli):
    sizes = config("smollm3", num_local_experts=4, num_experts_per_tok=2, tie_word_embeddings=False)
    Path("new.json").write_text(json.dumps(sizes | {"model_type": "brand_new"}))
    run = cli("train new.json --batch 8")
    run.refused("'brand_new' is not supported", "--gated")
    options = re.search("in place of the file: (.*?),", run.err)[1]
    found = cli(f"train {options} --gated --batch 8 --seq 64 --format json").json
    assert found["parameters"] == from_hugging_face(sizes | {"model_type": "mixtral"}).parameters


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("hf-text-config-untyped.json", ("text_config: it has no model_type", "'made_up_vl'")),
        ("other-trainer.yaml", ("not a Model Zoo file", "'model_config'")),
        ("flat-keys.yaml", ("not a Model Zoo file", "no 'model'")),
    ],
)
def test_a_refusal_names_the_real_cause(cli, file, words):
    cli("train", FILES / file, "--batch", 8).refused(*words)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: meta-llama/Llama-3.1-8B", "not a section of sizes"),
        ("model: {path: weights}\nbackend: nccl", "no name and no sizes"),
        ("model: {name: llama, args: {dim: 64}}", "under model's 'args'"),
        ("model: {name: llama, hidden_size: 64, num_layers: 2}", "'num_layers', where the Zoo"),
        ("model: {hidden_size: 64, num_attention_heads: 4}", "'num_attention_heads', where"),
        ("trainer: {devices: 8}\nmodel: {hidden_size: 64}", "trainer has no init.model"),
        ("trainer: sft", "trainer has no init.model"),
    ],
)
def test_the_file_of_another_trainer_is_refused_as_such(tmp_path, text, cause):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=f"not a Model Zoo file: .*{cause}"):
        load_model(tmp_path / "job.yaml")


@pytest.mark.parametrize("name", ["gemma4_text", "deepseek_v32"])
def test_flops_count_a_window_and_not_the_sample_around_it(name):
    shape = from_hugging_face(config(name))
    # One layer of full attention; and four indexers, each of two heads of 16 with no values.
    full_width = {"gemma4_text": 128, "deepseek_v32": 4 * 2 * 16 // 2}[name]
    assert shape.flops_per_token(2000) - shape.flops_per_token(1000) == 12 * 1000 * full_width


def test_a_windowed_model_stays_below_the_peak_on_long_samples():
    shape = replace(load_model("llama3-8b"), window=4096)
    step = train(shape, machine="dgx-h100", count=64, batch=8, seq=2**18)
    assert 0.2 < step.share_of_peak < 0.6


def test_a_model_without_attention_has_no_heads_to_pad():
    report = str(train(from_hugging_face({"model_type": "mamba"}), batch=8, seq=1024))
    assert "costed as" not in report and "padded" not in report


def test_a_model_without_feed_forward_blocks_takes_no_experts():
    with pytest.raises(InputError, match="no feed-forward blocks"):
        shape_from_options(
            from_hugging_face({"model_type": "mamba"}), experts="8", experts_used="2"
        )
