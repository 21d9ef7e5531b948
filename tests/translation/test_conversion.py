import gguf
import pytest
from dragoman import InputError, ModelError, Translator, convert
from translation import tiny

SENTENCES = ["The house is wonderful.", "The train leaves at noon."]


@pytest.mark.parametrize("name", tiny.NAMES)
def test_every_family_survives_conversion(checkpoint, exact, tmp_path, name):
    expected = tiny.expected(name)
    file = convert(checkpoint(name), tmp_path / "model.gguf", "F16")
    translator = Translator(file, precision="float32", **expected["arguments"])
    assert translator.languages == exact(name).languages
    score = translator.score(expected["sentences"][0], expected["scored"]["target"])
    assert score.logprobs == pytest.approx(expected["scored"]["logprobs"], abs=0.1)


@pytest.mark.parametrize(("block_type", "megabytes"), [("Q8_0", 70), ("Q4_0", 50)])
def test_a_converted_model_is_small_and_translates(tmp_path, block_type, megabytes):
    file = convert("google-t5/t5-small", tmp_path / "t5.gguf", block_type)
    assert file.stat().st_size < megabytes * 1e6
    assert Translator(file, "en", "de").translate(SENTENCES[0]).text == "Das Haus ist wunderbar."


def test_bergamot_keeps_its_direction_and_shortlist(bergamot_folder, tmp_path):
    bergamot = Translator(bergamot_folder, precision="float32")
    translator = Translator(
        convert(bergamot_folder, tmp_path / "any.gguf", "F16"), precision="float32"
    )
    assert translator.target_languages == ["pt"]
    results, originals = translator.translate(SENTENCES), bergamot.translate(SENTENCES)
    assert list(map(str, results)) == list(map(str, originals))
    assert results[0].score == pytest.approx(originals[0].score, abs=0.01)


def test_the_file_is_standard_gguf_with_only_the_side_files_in_use(checkpoint, tmp_path):
    reader = gguf.GGUFReader(convert(checkpoint("t5"), tmp_path / "t5.gguf", "q4_0"))
    assert gguf.GGMLQuantizationType.Q4_0 in {tensor.tensor_type for tensor in reader.tensors}
    files = {
        key.removeprefix("dragoman.file."): bytes(field.contents())
        for key, field in reader.fields.items()
        if key.startswith("dragoman.file.")
    }
    assert set(files) == {"config.json", "spiece.model", "tokenizer_config.json", "translator.json"}
    assert files["spiece.model"] == (checkpoint("t5") / "spiece.model").read_bytes()
    assert reader.fields["dragoman.version"].contents() == 1


def test_a_later_version_of_the_format_is_refused(checkpoint, tmp_path):
    file = convert(checkpoint("t5"), tmp_path / "t5.gguf")
    field = b"dragoman.version\4\0\0\0"
    file.write_bytes(file.read_bytes().replace(field + b"\1", field + b"\2"))
    with pytest.raises(ModelError, match=r"version 2.*upgrade"):
        Translator(file)


def test_a_failed_conversion_leaves_the_old_file(altered, tmp_path):
    output = tmp_path / "out" / "model.gguf"
    output.parent.mkdir()
    output.write_bytes(b"old")
    with pytest.raises(ModelError):
        convert(altered("t5", config={"num_layers": 3}), output)
    assert list(output.parent.iterdir()) == [output]
    assert output.read_bytes() == b"old"


def test_conversion_overwrites_no_model(checkpoint, tmp_path):
    file = convert(checkpoint("t5"), tmp_path / "t5.gguf")
    with pytest.raises(InputError, match="the model itself"):
        convert(file, file)
    with pytest.raises(InputError, match=r"ends in \.gguf"):
        convert(checkpoint("t5"), checkpoint("t5") / "model.safetensors")
    with pytest.raises(InputError, match="Q8_0, Q4_0, F16"):
        convert(checkpoint("t5"), file, "Q3_K")
