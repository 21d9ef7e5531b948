//! Hugging Face folders: a JSON file of settings, and safetensors or PyTorch files, sharded too.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use byteorder::{LE, ReadBytesExt};
use dragoman_kernels::BlockType;
use pytorch_reader::{DType, PytorchReader};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::open_file::OpenFile;
use super::{Checkpoint, Config, Format, Tensor, Tensors, encodings, parse_json, signature};
use crate::Error;
use crate::error::{Result, bail, ensure};

/// The limit that the safetensors format sets.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(super) struct FileNames {
    config: &'static str,
    weights: [(&'static str, Format); 2],
}

pub(super) const MODEL: FileNames = FileNames {
    config: "config.json",
    weights: [("model.safetensors", Format::Safetensors), ("pytorch_model.bin", Format::Pytorch)],
};

pub(super) const ADAPTER: FileNames = FileNames {
    config: "adapter_config.json",
    weights: [
        ("adapter_model.safetensors", Format::Safetensors),
        ("adapter_model.bin", Format::Pytorch),
    ],
};

pub(super) fn read(folder: &Path, names: &FileNames) -> Result<Checkpoint> {
    let config = read_json(&folder.join(names.config))?;
    for (name, format) in names.weights {
        let (whole, index) = (folder.join(name), folder.join(format!("{name}.index.json")));
        let files = match (whole.exists(), index.exists()) {
            (true, _) => vec![whole],
            (false, true) => shards(folder, &index)?,
            (false, false) => continue,
        };
        let read = if format == Format::Safetensors { read_safetensors } else { read_pytorch };
        let mut tensors = Tensors::new();
        for file in &files {
            let found =
                signature(file).and_then(|_| read(file)).map_err(|error| error.in_file(file))?;
            tensors.extend(found.into_iter().map(|tensor| (tensor.name.clone(), tensor)));
        }
        encodings::join(&config, &mut tensors).map_err(|error| error.in_file(folder))?;
        let rest = Checkpoint::without_files(format, config, tensors);
        return Ok(Checkpoint { path: folder.into(), files, ..rest });
    }
    let [(first, _), (second, _)] = names.weights;
    bail!(Model, "{} has no weights: it needs {first} or {second}", folder.display())
}

pub(super) fn read_json(path: &Path) -> Result<Config> {
    let json = std::fs::read(path).map_err(Error::from);
    json.and_then(|json| Config::parse(&json)).map_err(|error| error.in_file(path))
}

fn shards(folder: &Path, index: &Path) -> Result<Vec<PathBuf>> {
    let map = read_json(index)?.get::<std::collections::HashMap<String, PathBuf>>("weight_map");
    let names: BTreeSet<_> = map.map_err(|error| error.in_file(index))?.into_values().collect();
    let locate = |name: PathBuf| {
        let (path, plain) = (folder.join(&name), name.file_name() == Some(name.as_os_str()));
        ensure!(
            plain && path.exists(),
            Model,
            "{} lists the shard {name:?}, which is not in its folder",
            index.display()
        );
        Ok(path)
    };
    names.into_iter().map(locate).collect()
}

fn read_safetensors(path: &Path) -> Result<Vec<Tensor>> {
    let mut file = File::open(path)?;
    let length = file.read_u64::<LE>()?;
    let fits = length <= MAX_HEADER_BYTES.min(file.metadata()?.len() - 8);
    ensure!(
        fits,
        Model,
        "the header length of {length} bytes does not fit the file; download it again"
    );
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    let header = parse_json(&header)
        .and_then(safetensors_entries)
        .map_err(|error| Error::Model(format!("the safetensors header is damaged: {error}")))?;
    let open = OpenFile::new(path)?;
    let describe = |(name, info): (String, &TensorInfo)| {
        let offset = (8 + length).saturating_add(info.data_offsets.0 as u64);
        let kind = match info.dtype {
            Dtype::U8 => return Tensor::bytes(&name, info.shape.clone(), &open, offset),
            Dtype::F8_E4M3 => BlockType::F8_E4M3,
            Dtype::F32 => BlockType::F32,
            Dtype::F16 => BlockType::F16,
            Dtype::BF16 => BlockType::BF16,
            other => return Tensor::unsupported(&name, other.to_string(), info.shape.clone()),
        };
        Tensor::in_file(&name, kind, info.shape.clone(), &open, offset)
    };
    header.tensors().into_iter().map(describe).collect()
}

/// The library's errors name no tensor, so it is shown each one by itself first.
fn safetensors_entries(mut header: serde_json::Map<String, serde_json::Value>) -> Result<Metadata> {
    header.remove("__metadata__");
    let mut entries = Vec::new();
    for (name, entry) in header {
        let fault = |cause: &dyn std::fmt::Display| {
            Error::Model(format!("in the tensor `{name}`: {cause}"))
        };
        let info: TensorInfo = serde_json::from_value(entry).map_err(|error| fault(&error))?;
        let data_offsets = (0, info.data_offsets.1.saturating_sub(info.data_offsets.0));
        let alone = vec![(name.clone(), TensorInfo { data_offsets, ..info.clone() })];
        Metadata::new(None, alone).map_err(|error| fault(&error))?;
        entries.push((name, info));
    }
    entries.sort_by_key(|(_, info)| info.data_offsets);
    Metadata::new(None, entries).map_err(|error| Error::Model(error.to_string()))
}

/// The reader interprets the pickle's data and calls nothing that it names.
fn read_pytorch(path: &Path) -> Result<Vec<Tensor>> {
    let reader = PytorchReader::new(path)
        .map_err(|error| Error::Model(format!("not a readable PyTorch file: {error}")))?;
    let describe = |(name, tensor): (String, pytorch_reader::Tensor)| {
        let shape = tensor.shape().to_vec();
        let kind = match tensor.dtype() {
            DType::F32 => BlockType::F32,
            DType::F16 => BlockType::F16,
            DType::BF16 => BlockType::BF16,
            other => return Tensor::unsupported(&name, format!("{other:?}"), shape),
        };
        Tensor::deferred(&name, kind, shape, move || tensor.read())
    };
    reader.into_tensors().into_iter().map(describe).collect()
}
