//! qvac's single file for an IndicTrans2 model, in the style of whisper.cpp's old GGML files.
//!
//! It is a header, both vocabularies with their SentencePiece models, and then tensors up to the
//! end. Nothing is aligned.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use byteorder::{LE, ReadBytesExt};
use dragoman_kernels::BlockType;
use serde::Serializer;

use super::open_file::OpenFile;
use super::{Config, Tensor, Tensors, take};
use crate::error::{Result, bail, ensure};

pub(super) const MAGIC: &[u8; 4] = b"lmgg";
const INDICTRANS: u32 = 1;
const LEGACY_MARIAN: [u32; 2] = [0, 2];
const MAX_PIECES: u32 = 1 << 22;
const MAX_NAME_BYTES: u32 = 1 << 10;
const MAX_SENTENCEPIECE_BYTES: u32 = 64 << 20;
const MAX_TENSORS: usize = 1 << 14;

const SIZES: [&str; 9] = [
    "encoder_vocab_size",
    "max_source_positions",
    "encoder_embed_dim",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "decoder_embed_dim",
    "decoder_attention_heads",
    "decoder_layers",
];
const SWITCHES: [&str; 4] = [
    "encoder_normalize_before",
    "decoder_normalize_before",
    "layernorm_embedding",
    "scale_embedding",
];
/// Parts of qvac's tensor names, and the original's. They are replaced in this order.
const RENAMED: [(&str, &str); 15] = [
    ("coder.embeddings.", "coder.embed_tokens."),
    ("coder.layer_norm.", "coder.layernorm_embedding."),
    ("coder.final_layer_norm.", "coder.layer_norm."),
    (".blocks.", ".layers."),
    (".attn.", ".self_attn."),
    (".attn_ln.", ".self_attn_layer_norm."),
    (".cross_attn.", ".encoder_attn."),
    (".cross_attn_ln.", ".encoder_attn_layer_norm."),
    (".query.", ".q_proj."),
    (".key.", ".k_proj."),
    (".value.", ".v_proj."),
    (".out.", ".out_proj."),
    (".mlp.0.", ".fc1."),
    (".mlp.2.", ".fc2."),
    (".mlp_ln.", ".final_layer_norm."),
];

type Input = BufReader<File>;
/// Pieces with their ids, in the file's order.
type Dictionary = Vec<(String, u32)>;

/// All that comes before the tensors.
struct Front {
    config: Config,
    source_dictionary: Dictionary,
    source_model: Vec<u8>,
    target_model: Vec<u8>,
    target_dictionary: Dictionary,
}

pub(super) fn read(path: &Path) -> Result<(Config, Tensors)> {
    let mut input = BufReader::new(File::open(path)?);
    let config = front(&mut input)?.config;
    let file = OpenFile::new(path)?;
    let mut tensors = Tensors::new();
    while !input.fill_buf()?.is_empty() {
        ensure!(tensors.len() < MAX_TENSORS, Model, "there are more than {MAX_TENSORS} tensors");
        let (name, kind, shape) = tensor_header(&mut input)?;
        let tensor = Tensor::in_file(&name, kind, shape, &file, input.stream_position()?)?;
        input.seek_relative((tensor.rows() * kind.row_bytes(tensor.columns())) as i64)?;
        let is_new = tensors.insert(name.clone(), tensor).is_none();
        ensure!(is_new, Model, "the tensor `{name}` is there twice");
    }
    Ok((config, tensors))
}

/// The files that lie beside the original checkpoint's weights, by their names there.
pub fn side_files(path: &Path) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let read = || front(&mut BufReader::new(File::open(path)?));
    let front = read().map_err(|error| error.in_file(path))?;
    Ok(vec![
        ("config.json", json_object(&front.config.0)),
        ("dict.SRC.json", json_object(front.source_dictionary)),
        ("dict.TGT.json", json_object(front.target_dictionary)),
        ("model.SRC", front.source_model),
        ("model.TGT", front.target_model),
    ])
}

fn front(input: &mut Input) -> Result<Front> {
    let config = header(input)?;
    let mut source_dictionary = Dictionary::new();
    for id in 0..piece_count(input)? {
        let piece = text(input, "a source piece")?;
        if !piece.is_empty() {
            source_dictionary.push((piece, id));
        }
    }
    let source_model = sized(input, MAX_SENTENCEPIECE_BYTES, "the source's SentencePiece model")?;
    let target_model = sized(input, MAX_SENTENCEPIECE_BYTES, "the target's SentencePiece model")?;
    let mut target_dictionary = Dictionary::new();
    for _ in 0..piece_count(input)? {
        let id = input.read_u32::<LE>()?;
        target_dictionary.push((text(input, "a target piece")?, id));
    }
    Ok(Front { config, source_dictionary, source_model, target_model, target_dictionary })
}

/// The settings of the original `config.json`.
fn header(input: &mut Input) -> Result<Config> {
    let mut fields = [0; 13];
    input.read_u32_into::<LE>(&mut fields)?;
    // Each tensor states its own type, so the file's is not needed.
    let [_magic, sizes @ .., model_type, _file_type, target_vocabulary] = fields;
    if LEGACY_MARIAN.contains(&model_type) && sizes.iter().all(|&size| size > 0) {
        bail!(Model, "this is one of qvac's old OPUS-MT files; take the original checkpoint");
    }
    ensure!(model_type == INDICTRANS, Model, "{}", super::OLD_GGML);

    let mut config = Config::default();
    for (key, size) in SIZES.into_iter().zip(sizes) {
        config.set(key, size);
    }
    config.set("decoder_vocab_size", target_vocabulary);
    for key in SWITCHES {
        config.set(key, input.read_u8()? != 0);
    }
    let has_own_output = input.read_u8()? != 0;
    config.set("share_decoder_input_output_embed", !has_own_output);
    config.set("encoder_ffn_dim", input.read_u32::<LE>()?);
    config.set("decoder_ffn_dim", input.read_u32::<LE>()?);
    config.set("model_type", "IndicTrans");
    config.set("activation_function", "gelu");
    config.set("is_encoder_decoder", true);
    Ok(config)
}

/// A tensor's original name, its type, and its shape with the outermost size first.
fn tensor_header(input: &mut Input) -> Result<(String, BlockType, Vec<usize>)> {
    let mut fields = [0; 3];
    input.read_u32_into::<LE>(&mut fields)?;
    let [dimensions, name_bytes, type_id] = fields;
    let is_plausible = (1..=4).contains(&dimensions) && name_bytes <= MAX_NAME_BYTES;
    ensure!(is_plausible, Model, "the header of a tensor is damaged");
    let mut sizes = vec![0; dimensions as usize];
    input.read_u32_into::<LE>(&mut sizes)?;
    let own_name = String::from_utf8_lossy(&take(input, name_bytes.into())?).into_owned();
    let name = RENAMED.iter().fold(own_name, |name, (own, original)| name.replace(own, original));
    let Some(kind) = BlockType::from_gguf_id(type_id) else {
        bail!(Model, "the tensor `{name}` has the unknown type {type_id}");
    };
    Ok((name, kind, sizes.iter().rev().map(|&size| size as usize).collect()))
}

fn piece_count(input: &mut Input) -> Result<u32> {
    let count = input.read_u32::<LE>()?;
    ensure!(count <= MAX_PIECES, Model, "a vocabulary of {count} pieces is impossible");
    Ok(count)
}

fn text(input: &mut Input, what: &str) -> Result<String> {
    let Ok(text) = String::from_utf8(sized(input, MAX_NAME_BYTES, what)?) else {
        bail!(Model, "{what} is not UTF-8");
    };
    Ok(text)
}

/// Bytes that follow their length.
fn sized(input: &mut Input, most: u32, what: &str) -> Result<Vec<u8>> {
    let length = input.read_u32::<LE>()?;
    ensure!(length <= most, Model, "{what} has the impossible length {length}");
    take(input, length.into())
}

/// Keeps the order of the entries, in which a dictionary has the frequent pieces first.
fn json_object(
    entries: impl IntoIterator<Item = (impl serde::Serialize, impl serde::Serialize)>,
) -> Vec<u8> {
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_map(entries).expect("the keys are strings");
    json
}
