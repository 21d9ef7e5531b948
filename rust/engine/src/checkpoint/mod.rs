//! Reads models as they are published: settings and a directory of tensors, whatever the format.

mod config;
mod convert;
mod folder;
pub mod gguf;
mod marian;
mod tensor;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) use config::{Config, parse_json};
pub use convert::convert;
pub(crate) use tensor::{Rows, Tensor};

use crate::error::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Safetensors,
    Pytorch,
    Gguf,
    Marian,
}

pub(crate) type Tensors = BTreeMap<String, Tensor>;

pub(crate) struct Checkpoint {
    pub path: PathBuf,
    pub format: Format,
    /// `config.json`, Marian's settings, or GGUF metadata without the architecture's prefix.
    /// `model_type` names the architecture in all of them.
    pub config: Config,
    pub tensors: Tensors,
}

impl Checkpoint {
    /// Reads a model's settings and the directory of its tensors.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path, &folder::MODEL)
    }

    pub fn open_adapter(path: &Path) -> Result<Self> {
        Self::read(path, &folder::ADAPTER)
    }

    fn read(path: &Path, names: &folder::FileNames) -> Result<Self> {
        let (format, config, tensors) = match path.is_dir() {
            true => folder::read(path, names)?,
            false => read_file(path).map_err(|error| error.in_file(path))?,
        };
        let tensors = tensors.into_iter().map(|(name, tensor)| (bare_name(&name).into(), tensor));
        Ok(Self { path: path.into(), format, config, tensors: tensors.collect() })
    }

    /// Whether names and settings follow llama.cpp's conventions. Our own GGUF files keep those
    /// of the model that they were converted from.
    pub fn follows_llama_cpp(&self) -> bool {
        self.config.has("general.architecture")
    }
}

/// A tensor's name without the modules that merely wrap the model.
fn bare_name(mut name: &str) -> &str {
    let wrappers = ["base_model.", "language_model.", "model."];
    while let Some(rest) = wrappers.iter().find_map(|wrapper| name.strip_prefix(wrapper)) {
        name = rest;
    }
    name
}

fn read_file(path: &Path) -> Result<(Format, Config, Tensors)> {
    let (format, (config, tensors)) = match signature(path)?.as_slice() {
        [b'G', b'G', b'U', b'F', ..] => (Format::Gguf, gguf::read(path)?),
        [0x1f, 0x8b, ..] => {
            (Format::Marian, marian::read(flate2::read::GzDecoder::new(File::open(path)?))?)
        }
        [1, 0, 0, 0, 0, 0, 0, 0, ..] => (Format::Marian, marian::read(File::open(path)?)?),
        other => bail!(
            Model,
            "this is neither a GGUF nor a Marian file (it starts with \"{}\"); for other weights, \
             name the folder that holds them and config.json",
            other[..other.len().min(8)].escape_ascii()
        ),
    };
    Ok((format, config, tensors))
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
    if [b"lmgg", b"fmgg", b"tjgg"].iter().any(|magic| start.starts_with(*magic)) {
        bail!(Model, "this is an old GGML file, which GGUF has replaced; get the model as GGUF");
    }
    Ok(start)
}
