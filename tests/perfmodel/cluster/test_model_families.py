"""Model files against the libraries that build the models.

The counts in fixtures/models are of parameters, from building each model on the meta
device with transformers 5.27.1 or with release 2.10 of the Cerebras Model Zoo. A `score_width`
is the sum of heads times their width over the calls of attention in one forward pass there.
"""

import itertools
import json
from pathlib import Path

import pytest

from waferfold import InputError, compare, load_model, train
from waferfold.perfmodel.cluster.models.config import Config
from waferfold.perfmodel.cluster.models.families import families, multimodal_families
from waferfold.perfmodel.cluster.models.hugging_face import from_hugging_face
from waferfold.perfmodel.cluster.models.layouts import LAYOUTS
from waferfold.perfmodel.cluster.models.model_zoo import from_model_zoo
from waferfold.perfmodel.cluster.models.recurrent import RECURRENT

quiet = pytest.mark.filterwarnings("ignore:the file omits", "ignore:a length of")

FILES = Path(__file__).parents[2] / "fixtures" / "models"


def rows(name):
    return [json.loads(line) for line in (FILES / name).read_text().splitlines()]


def zoo(loader=None, **init):
    model = {"name": "llama", "max_position_embeddings": 2048} | init.pop("model", {})
    fit = {"train_dataloader": loader or {}}
    return from_model_zoo({"trainer": {"init": {"model": model, **init}, "fit": fit}})


@quiet
def test_every_family_has_the_count_and_the_windows_of_transformers():
    found = rows("transformers-counts.jsonl") + rows("transformers-blocks.jsonl")
    for row in found:
        shape = from_hugging_face(row["config"])
        assert shape.parameters == row["parameters"], row["config"]
        if row["window_layers"] is not None and row["config"].get("sliding_window", 1):
            assert shape.window_layers == row["window_layers"], row["config"]
    unknown_there = {"refinedweb", "refinedwebmodel", "kimi_k2"}
    assert {row["config"]["model_type"] for row in found} == set(families()) - unknown_there


@quiet
def test_matrices_experts_and_heads_are_those_of_transformers():
    for row in rows("transformers-blocks.jsonl"):
        config = row["config"]
        shape = from_hugging_face(config)
        assert shape.expert_layers * shape.experts * shape.expert_weights == row["in_experts"], (
            config
        )
        if shape.experts > 1:  # a router of one row was not counted as a matrix
            assert shape.experts_used == (row["experts_used"] or shape.experts_used), config
        if shape.experts != 1:
            assert shape.stored_weights == row["matrices"], config
        if row["score_width"] is not None:
            width = shape.attention_width
            if "sparse attention" in str(shape.caveats):  # an indexer does not call attention
                width = shape.mixing.window_width / shape.layers
            assert width == pytest.approx(row["score_width"] / shape.layers, abs=0.5), config


@quiet
def test_a_multimodal_family_ties_its_embeddings_as_in_transformers():
    ties = [{}, {"tie_word_embeddings": True}, {"tie_word_embeddings": False}]
    found = rows("transformers-multimodal.jsonl")
    for row in found:
        top, text = {"model_type": row["model_type"]}, row["text_config"]
        files = [
            top | outer | {"text_config": text | inner}
            for outer, inner in itertools.product(ties, ties)
        ]
        files += [top | text | tie for tie in ties if row["flat"]]
        counts = [from_hugging_face(file).parameters for file in files]
        assert counts == row["parameters"] + row["flat"], top
    assert {row["model_type"] for row in found} == set(multimodal_families())


def test_every_name_in_the_table_is_one_that_is_read():
    read = {key for field in Config.model_fields for key in Config.keys_of(field)}
    for family in families().values():
        assert {*family.defaults, *family.fixed, *family.needed} <= read, family.name
        assert set(family.more_norms) <= set(Config.model_fields), family.name
        assert family.layout in LAYOUTS
        assert family.recurrent in (None, *RECURRENT)


def test_the_manual_lists_every_family():
    page = (Path(__file__).parents[3] / "docs" / "reference" / "models.md").read_text().lower()
    assert [name for name in (*families(), *multimodal_families()) if f"`{name}`" not in page] == []


@quiet
def test_decoders_have_the_count_of_the_zoo():
    found = rows("zoo-counts.jsonl")
    assert found
    for row in found:
        shape = from_model_zoo({"trainer": {"init": {"model": row["model"]}}})
        assert shape.parameters == row["parameters"], row["model"]


@pytest.mark.parametrize(
    ("file", "parameters"),
    [
        ("zoo-swiglu-clamped.yaml", 197376),
        ("zoo-llama-default-positions.yaml", 205568),
        ("zoo-moe-default-top-k.yaml", 496256),
        ("zoo-extra-input-vocab.yaml", 261888),
        ("zoo-alibi-slopes.yaml", 197380),
        ("hf-deepseek_v3.json", 250784),
        ("hf-gemma2.json", 212032),
        ("hf-gemma3_text.json", 212160),
        ("hf-gpt_bigcode.json", 159808),
        ("hf-gpt_oss.json", 551632),
        ("hf-granite.json", 251200),
        ("hf-llama-defaults-omitted.json", 412962816),
        ("hf-mpt.json", 162624),
        ("hf-olmo2.json", 251392),
        ("hf-phi3.json", 251200),
        ("hf-starcoder2.json", 155776),
        ("hf-text-config.json", 251200),
    ],
)
@quiet
def test_a_file_trains_with_its_count(file, parameters):
    assert train(FILES / file, batch=8).parameters == parameters


def test_dpo_is_refused_though_it_names_a_family():
    with pytest.raises(InputError, match="DPO"):
        load_model(FILES / "zoo-old-dpo.yaml")


def test_a_length_that_is_only_a_maximum_is_said_to_be(cli):
    file = FILES / "zoo-length-from-data.yaml"
    for command in ("train", "compare train"):
        run = cli(command, file, "--format", "json")
        assert run.err.count("only the model's maximum, and the data's folder suggests 512") == 1
        assert (run.json["seq"], "maximum" in run.json["seq_note"]) == (2048, True)
    run = cli("train", file, "--seq", 512, "--format", "json")
    assert (run.err, run.json["seq_note"]) == ("", None)


@quiet
def test_a_length_that_the_file_confirms_is_not_doubted():
    assert not zoo({"data_dir": ["./train_msl2048"]}).seq_doubt
    assert not zoo({"max_sequence_length": 512}).seq_doubt
    assert "maximum" in from_hugging_face({"model_type": "llama"}).seq_doubt


@quiet
def test_num_csx_is_the_default_count_of_wafers(cli):
    file = FILES / "zoo-num-csx.yaml"
    assert cli("train", file, "--format", "json").json["count"] == 4
    assert [train(file).job.count, train(file, count=1).job.count] == [4, 1]
    assert train(file, machine="dgx-a100").job.count == 1
    assert [r.devices for r in compare("train", file, machines=["cs3", "dgx-h100"]).rows] == [4, 16]
    old = {"model": {"model_name": "gpt2"}, "runconfig": {"num_csx": 2}}
    assert from_model_zoo(old).systems == 2


@quiet
def test_what_changes_the_job_and_is_not_modelled_is_flagged():
    assert "LoRA" in str(train(FILES / "zoo-lora.yaml").projection)
    assert "LoRA" in zoo(model={"lora_params": {"r": 4}}).caveats[0]
    assert "frozen" in zoo(callbacks=[{"selectivegrad": {}}]).caveats[0]
    assert "attention_chunk_size" in zoo(model={"attention_chunk_size": 64}).caveats[0]
    assert "moe_layer_freq" in zoo(model={"moe": {"moe_layer_freq": 2}}).caveats[0]
    assert "layer_type" in zoo(model={"layer_type": "mamba"}).caveats[0]
    assert not zoo(model={"dropout_rate": 0.1}, callbacks=[{"computenorm": {}}]).caveats
    assert "only the text model" in str(train(FILES / "hf-text-config.json", batch=8).projection)


@quiet
def test_a_window_is_flagged_on_wafers_and_costed_with_flash_attention():
    file = FILES / "zoo-sliding-window.yaml"
    reasons = str(train(file).projection)
    assert "sliding windows are costed as full attention" in reasons
    assert "over 2,048 tokens" in reasons
    assert "window" not in str(train(file, seq=4096).projection)
    shape = load_model(file)
    assert shape.tokens_attended(10_000) == pytest.approx(
        sum(min(token + 0.5, 4096) for token in range(10_000)) / 10_000
    )


def test_sizes_that_a_file_omits_are_named():
    with pytest.warns(UserWarning, match="hidden_size 4,096, num_attention_heads 32"):
        load_model(FILES / "hf-llama-defaults-omitted.json")


@quiet
def test_a_multimodal_file_implies_the_family_of_its_text():
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    shape = from_hugging_face({"model_type": "gemma3", "text_config": text})
    assert (shape.family, shape.parameters) == ("gemma3_text", 3_880_263_168)  # Gemma 3 4B


def test_head_dim(cli):
    sizes = "--layers 28 --hidden 3072 --heads 16 --head-dim 256 --ffn 24576 --vocab 256000 --gated"
    found = cli(f"train {sizes} --batch 8 --seq 2048 --format json").json
    assert found["parameters"] == 8_537_680_896  # Gemma 7B
    cli("train", FILES / "hf-deepseek_v3.json", "--head-dim", 8).refused("latent")
