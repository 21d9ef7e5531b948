//! Reads models as they are published: settings and a directory of tensors, whatever the format.

mod config;
pub(crate) mod converted;
mod encodings;
mod folder;
pub mod gguf;
mod marian;
mod modules;
mod open_file;
pub mod qvac;
mod read_ahead;
mod tensor;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

pub(crate) use config::{Config, parse_json};
pub(crate) use encodings::ENCODINGS;
pub(crate) use modules::Module;
pub(crate) use read_ahead::WeightFiles;
pub(crate) use tensor::{Rows, Tensor, transpose};

use crate::error::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Safetensors,
    Pytorch,
    Gguf,
    Marian,
    Qvac,
}

/// GGUF's key for an embedding model's pooling, less the architecture.
pub(crate) const GGUF_POOLING: &str = "pooling_type";
const OLD_GGML: &str = "this is an old GGML file, which GGUF has replaced; get the model as GGUF";

pub(crate) type Tensors = BTreeMap<String, Tensor>;

pub(crate) struct Checkpoint {
    pub path: PathBuf,
    /// Those that hold the weights.
    pub files: Vec<PathBuf>,
    pub format: Format,
    /// `config.json`, Marian's settings, or GGUF metadata without the architecture's prefix.
    /// `model_type` names the architecture in all of them.
    pub config: Config,
    pub tensors: Tensors,
    /// What sentence-transformers runs, if the model was saved by it.
    pub modules: Vec<Module>,
}

impl Checkpoint {
    /// Reads a model's settings and the directory of its tensors.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path, &folder::MODEL)?.with_modules(path)
    }

    /// Reads the modules that a model's folder lists.
    pub fn with_modules(mut self, folder: &Path) -> Result<Self> {
        self.modules = modules::read(folder, &mut self.tensors)?;
        Ok(self)
    }

    /// Makes an embedding model the plain transformer that it is built on.
    pub fn forget_pooling(&mut self) {
        self.modules.clear();
        self.config.0.remove(GGUF_POOLING);
    }

    pub fn open_adapter(path: &Path) -> Result<Self> {
        Self::read(path, &folder::ADAPTER)
    }

    fn read(path: &Path, names: &folder::FileNames) -> Result<Self> {
        let mut checkpoint = match path.is_dir() {
            true => folder::read(path, names)?,
            false => read_file(path).map_err(|error| error.in_file(path))?,
        };
        checkpoint.tensors = by_bare_name(checkpoint.tensors);
        Ok(checkpoint)
    }

    /// What is known of a model whose files are not at hand.
    pub fn without_files(format: Format, config: Config, tensors: Tensors) -> Self {
        let tensors = by_bare_name(tensors);
        Self {
            path: PathBuf::new(),
            files: Vec::new(),
            format,
            config,
            tensors,
            modules: Vec::new(),
        }
    }

    /// Whether names and settings follow llama.cpp's conventions. Our own GGUF files keep those
    /// of the model that they were converted from.
    pub fn follows_llama_cpp(&self) -> bool {
        self.config.has("general.architecture")
    }
}

fn by_bare_name(tensors: Tensors) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (bare_name(&name).into(), tensor)).collect()
}

/// A tensor's name without the modules that merely wrap the model.
fn bare_name(mut name: &str) -> &str {
    let wrappers = ["base_model.", "language_model.", "model.", "backbone."];
    let encoders = ["bert.", "roberta.", "mpnet.", "distilbert."];
    while let Some(rest) =
        wrappers.iter().chain(&encoders).find_map(|wrapper| name.strip_prefix(wrapper))
    {
        name = rest;
    }
    name
}

fn read_file(path: &Path) -> Result<Checkpoint> {
    let start = signature(path)?;
    let format = if start.starts_with(qvac::MAGIC) { Format::Qvac } else { Format::Marian };
    let (config, tensors) = match start.as_slice() {
        _ if format == Format::Qvac => qvac::read(path)?,
        [b'G', b'G', b'U', b'F', ..] => return gguf::read(path),
        [0x1f, 0x8b, ..] => marian::read(flate2::read::GzDecoder::new(File::open(path)?))?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            let decoder =
                ruzstd::decoding::StreamingDecoder::new(BufReader::new(File::open(path)?));
            marian::read(decoder.map_err(std::io::Error::other)?)?
        }
        [1, 0, 0, 0, 0, 0, 0, 0, ..] => marian::read(File::open(path)?)?,
        other => bail!(
            Model,
            "this is neither a GGUF nor a Marian file (it starts with \"{}\"); for other weights, \
             name the folder that holds them and config.json",
            other[..other.len().min(8)].escape_ascii()
        ),
    };
    let rest = Checkpoint::without_files(format, config, tensors);
    Ok(Checkpoint { path: path.into(), files: vec![path.into()], ..rest })
}

/// The first bytes of a file of weights, unless they show one of the usual mix-ups.
fn signature(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(32).read_to_end(&mut start)?;
    if start.is_empty() {
        bail!(Model, "the file is empty; download it again");
    }
    if start.starts_with(b"version https://git-lfs") {
        bail!(Model, "this is a Git LFS pointer, not the weights; run `git lfs pull`");
    }
    if [b"fmgg", b"tjgg"].iter().any(|magic| start.starts_with(*magic)) {
        bail!(Model, "{OLD_GGML}");
    }
    Ok(start)
}

/// Memory grows with the bytes that are there, not with the length that the file claims.
fn take(input: &mut impl Read, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
    }
    Ok(bytes)
}
