//! GGUF, versions 2 and 3: metadata, a directory of tensors, then their aligned data.

use std::fs::File;
use std::io::{BufReader, Read, Take};
use std::path::{Path, PathBuf};

use byteorder::{LE, ReadBytesExt};
use dragoman_kernels::BlockType;

use super::open_file::OpenFile;
use super::{Checkpoint, Config, Format, Tensor, Tensors, converted, signature};
use crate::Error;
use crate::error::{Result, bail, ensure};

pub(super) const DEFAULT_ALIGNMENT: u64 = 32;
pub(super) const TYPE_U8: u32 = 0;
pub(super) const TYPE_U32: u32 = 4;
pub(super) const TYPE_STRING: u32 = 8;
pub(super) const TYPE_ARRAY: u32 = 9;
/// The largest vocabularies make headers of about 20 MB.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_ITEMS: u64 = 1 << 22;
const MAX_DIMENSIONS: u32 = 4;
const MAX_SETTING_ITEMS: usize = 4096;
const HEAVY_KEYS: [&str; 3] =
    ["tokenizer.ggml.tokens", "tokenizer.ggml.scores", "tokenizer.ggml.merges"];

#[derive(Debug, PartialEq)]
pub enum Value {
    Integer(i128),
    Float(f64),
    Bool(bool),
    String(String),
    /// An array of unsigned bytes.
    Bytes(Vec<u8>),
    Array(Vec<Value>),
}

pub type Metadata = Vec<(String, Value)>;

/// Which arrays of the metadata are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrays {
    All,
    /// All but the pieces, scores and merges of the vocabulary.
    Light,
}

impl Value {
    pub(crate) fn into_string(self) -> Option<String> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub(crate) fn into_float(self) -> Option<f64> {
        if let Self::Float(number) = self { Some(number) } else { None }
    }

    /// Whether it is far longer than any setting, as a vocabulary or an embedded file is.
    fn is_bulk(&self) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.len() > MAX_SETTING_ITEMS,
            Self::Array(items) => items.len() > MAX_SETTING_ITEMS,
            _ => false,
        }
    }

    fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Integer(number) => serde_json::Number::from_i128(*number).into(),
            Self::Float(number) => (*number).into(),
            Self::Bool(flag) => (*flag).into(),
            Self::String(text) => text.as_str().into(),
            Self::Bytes(bytes) => bytes.as_slice().into(),
            Self::Array(items) => items.iter().map(Self::to_json).collect(),
        }
    }
}

struct Entry {
    name: String,
    shape: Vec<usize>,
    type_id: u32,
    /// From the start of the data.
    offset: u64,
}

struct Header {
    metadata: Metadata,
    entries: Vec<Entry>,
    length: u64,
}

impl Header {
    /// Reads the start of a file of `file_length` bytes.
    fn parse(input: impl Read, file_length: u64, arrays: Arrays) -> Result<Self> {
        let limit = file_length.min(MAX_HEADER_BYTES);
        let mut reader = Reader(input.take(limit));
        let (tensors, keys) = reader.counts().map_err(within("the header"))?;
        let mut metadata = Metadata::new();
        for index in 0..keys {
            let key = reader.string().map_err(within(format_args!("metadata key {index}")))?;
            ensure!(!key.is_empty(), Model, "metadata key {index} is empty");
            let keep = arrays == Arrays::All || !HEAVY_KEYS.contains(&key.as_str());
            let value =
                reader.tagged_value(keep).map_err(within(format_args!("the metadata `{key}`")))?;
            metadata.extend(keep.then_some((key, value)));
        }
        let entry =
            |index| reader.entry().map_err(within(format_args!("the entry of tensor {index}")));
        let entries = (0..tensors).map(entry).collect::<Result<_>>()?;
        Ok(Self { metadata, entries, length: limit - reader.0.limit() })
    }

    fn open(path: &Path, arrays: Arrays) -> Result<Self> {
        signature(path)?;
        Self::parse(
            BufReader::with_capacity(1 << 16, File::open(path)?),
            path.metadata()?.len(),
            arrays,
        )
    }

    /// The metadata, without vocabularies and embedded files.
    fn settings(&self) -> Config {
        let small =
            |key: &str| !key.starts_with("tokenizer.") && !key.starts_with(converted::FILE_PREFIX);
        let entries = self.metadata.iter().filter(|(key, value)| small(key) && !value.is_bulk());
        Config(entries.map(|(key, value)| (key.clone(), value.to_json())).collect())
    }

    fn add_tensors(self, path: &Path, tensors: &mut Tensors) -> Result<()> {
        let alignment = self.settings().get_or("general.alignment", DEFAULT_ALIGNMENT)?;
        let usable = alignment.is_power_of_two() && alignment <= MAX_HEADER_BYTES;
        ensure!(usable, Model, "`general.alignment` is {alignment}, not a small power of two");
        let (file, data) = (OpenFile::new(path)?, self.length.next_multiple_of(alignment));
        for Entry { name, shape, type_id, offset } in self.entries {
            let tensor = match BlockType::from_gguf_id(type_id) {
                Some(kind) => {
                    Tensor::in_file(&name, kind, shape, &file, data.saturating_add(offset))?
                }
                None => Tensor::unsupported(&name, format!("GGUF type {type_id}"), shape)?,
            };
            ensure!(
                tensors.insert(name.clone(), tensor).is_none(),
                Model,
                "the tensor `{name}` is there twice"
            );
        }
        Ok(())
    }
}

fn within(place: impl std::fmt::Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::Model(format!("in {place}: {error}"))
}

struct Reader<R>(Take<R>);

impl<R: Read> Reader<R> {
    /// The numbers of tensors and of metadata keys.
    fn counts(&mut self) -> Result<(usize, usize)> {
        ensure!(
            self.0.read_u32::<LE>()?.to_le_bytes() == *b"GGUF",
            Model,
            "this is not a GGUF file"
        );
        let version = self.0.read_u32::<LE>()?;
        ensure!(
            matches!(version, 2 | 3),
            Model,
            "the GGUF version is {version}; little-endian 2 and 3 are read"
        );
        Ok((self.count("tensor count", MAX_ITEMS)?, self.count("metadata count", MAX_ITEMS)?))
    }

    /// A count of things that take a byte or more each.
    fn count(&mut self, what: &str, limit: u64) -> Result<usize> {
        let count = self.0.read_u64::<LE>()?;
        let fits = count <= limit.min(self.0.limit());
        ensure!(fits, Model, "the {what} of {count} does not fit the file; download it again");
        Ok(count as usize)
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.count("length", MAX_HEADER_BYTES)?];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Some published vocabularies hold broken pieces, so bad UTF-8 is no error.
    fn string(&mut self) -> Result<String> {
        Ok(String::from_utf8(self.bytes()?)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
    }

    /// An array of strings that is not to be kept comes back empty.
    fn tagged_value(&mut self, keep: bool) -> Result<Value> {
        let tag = self.0.read_u32::<LE>()?;
        if tag != TYPE_ARRAY {
            return self.scalar(tag);
        }
        match self.0.read_u32::<LE>()? {
            TYPE_U8 => Ok(Value::Bytes(self.bytes()?)),
            TYPE_STRING if !keep => {
                let mut spare = Vec::new();
                for _ in 0..self.count("array length", MAX_ITEMS)? {
                    spare.resize(self.count("length", MAX_HEADER_BYTES)?, 0);
                    self.0.read_exact(&mut spare)?;
                }
                Ok(Value::Array(Vec::new()))
            }
            tag => {
                let items = (0..self.count("array length", MAX_ITEMS)?).map(|_| self.scalar(tag));
                items.collect::<Result<_>>().map(Value::Array)
            }
        }
    }

    fn scalar(&mut self, tag: u32) -> Result<Value> {
        Ok(match tag {
            TYPE_U8 => Value::Integer(self.0.read_u8()?.into()),
            1 => Value::Integer(self.0.read_i8()?.into()),
            2 => Value::Integer(self.0.read_u16::<LE>()?.into()),
            3 => Value::Integer(self.0.read_i16::<LE>()?.into()),
            TYPE_U32 => Value::Integer(self.0.read_u32::<LE>()?.into()),
            5 => Value::Integer(self.0.read_i32::<LE>()?.into()),
            6 => Value::Float(self.0.read_f32::<LE>()?.into()),
            7 => Value::Bool(self.0.read_u8()? != 0),
            TYPE_STRING => Value::String(self.string()?),
            10 => Value::Integer(self.0.read_u64::<LE>()?.into()),
            11 => Value::Integer(self.0.read_i64::<LE>()?.into()),
            12 => Value::Float(self.0.read_f64::<LE>()?),
            _ => bail!(Model, "the value type {tag} is unknown or nested"),
        })
    }

    fn entry(&mut self) -> Result<Entry> {
        let (name, dimensions) = (self.string()?, self.0.read_u32::<LE>()?);
        ensure!(dimensions <= MAX_DIMENSIONS, Model, "`{name}` has {dimensions} dimensions");
        let mut shape = Vec::new();
        for _ in 0..dimensions {
            shape.insert(0, self.0.read_u64::<LE>()? as usize);
        }
        Ok(Entry {
            name,
            shape,
            type_id: self.0.read_u32::<LE>()?,
            offset: self.0.read_u64::<LE>()?,
        })
    }
}

/// The header of a model's first part, which has the metadata, and the paths of all its parts.
fn first_part(path: &Path, arrays: Arrays) -> Result<(Header, Vec<PathBuf>)> {
    let header = Header::open(path, arrays)?;
    let count: u16 = header.settings().get_or("split.count", 0)?;
    if count <= 1 {
        return Ok((header, vec![path.into()]));
    }
    let suffix = |part: u16| format!("-{part:05}-of-{count:05}.gguf");
    let own = header.settings().get::<u16>("split.no")?.saturating_add(1);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(stem) = name.strip_suffix(&suffix(own)) else {
        bail!(Model, "this is part {own} of {count}, so its name must end in {}", suffix(own))
    };
    let parts: Vec<_> =
        (1..=count).map(|part| path.with_file_name(format!("{stem}{}", suffix(part)))).collect();
    if let Some(index) = parts.iter().position(|part| !part.exists()) {
        bail!(
            Model,
            "part {} of {count} is missing; download {}",
            index + 1,
            parts[index].display()
        );
    }
    Ok((if own == 1 { header } else { Header::open(&parts[0], arrays)? }, parts))
}

/// What a model's file says about itself.
pub fn metadata(path: &Path, arrays: Arrays) -> Result<Metadata> {
    Ok(first_part(path, arrays).map_err(|error| error.in_file(path))?.0.metadata)
}

pub(super) fn read(path: &Path) -> Result<Checkpoint> {
    let (header, parts) = first_part(path, Arrays::Light)?;
    let (settings, mut tensors) = (header.settings(), Tensors::new());
    header.add_tensors(&parts[0], &mut tensors)?;
    for part in &parts[1..] {
        let added = Header::open(part, Arrays::Light)
            .and_then(|header| header.add_tensors(part, &mut tensors));
        added.map_err(|error| error.in_file(part))?;
    }
    let rest = Checkpoint::without_files(Format::Gguf, config(settings)?, tensors);
    Ok(Checkpoint { path: path.into(), files: parts, ..rest })
}

/// Describes a model by the `start` of its file; `None` if that ends within the header. Every
/// tensor reads as zeros.
pub(crate) fn read_start(mut start: &[u8]) -> Result<Option<Checkpoint>> {
    let header = match Header::parse(&mut start, MAX_HEADER_BYTES, Arrays::Light) {
        Err(_) if start.is_empty() => return Ok(None),
        header => header?,
    };
    let config = config(header.settings())?;
    let mut tensors = Tensors::new();
    for Entry { name, shape, type_id, .. } in header.entries {
        let Some(kind) = BlockType::from_gguf_id(type_id) else {
            bail!(Model, "the tensor `{name}` has the unsupported type GGUF type {type_id}")
        };
        let zeros = |_, row: &mut [u8]| {
            row.fill(0);
            Ok(())
        };
        tensors.insert(name.clone(), Tensor::derived(&name, kind, shape, zeros)?);
    }
    Ok(Some(Checkpoint::without_files(Format::Gguf, config, tensors)))
}

/// The settings without the architecture's prefix, or those that a converted model first had.
fn config(settings: Config) -> Result<Config> {
    let architecture: String = settings.get("general.architecture")?;
    if architecture == converted::ARCHITECTURE {
        return converted::original_config(&settings);
    }
    let prefix = format!("{architecture}.");
    let bare =
        |(key, value): (String, _)| (key.strip_prefix(&prefix).unwrap_or(&key).to_owned(), value);
    let mut config = Config(settings.0.into_iter().map(bare).collect());
    config.set("model_type", architecture);
    Ok(config)
}
