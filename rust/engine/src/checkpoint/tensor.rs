//! Stored tensors. They are read with positioned reads, not mapped: the file then takes no
//! resident memory beside the packed copy, and one that shrinks gives an error, not a signal.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dragoman_kernels::{BlockType, InstructionSet};

use super::open_file::OpenFile;
use crate::error::{Error, Result, bail, ensure};

/// Fills a buffer with the row of that index.
type DecodeRow = dyn Fn(usize, &mut [u8]) -> Result<()> + Send + Sync;

#[derive(Clone)]
enum Storage {
    File(Arc<OpenFile>, u64),
    Memory(Arc<Vec<u8>>),
    /// For formats that can only be decoded a whole tensor at a time.
    Deferred(Arc<dyn Fn() -> std::io::Result<Vec<u8>> + Send + Sync>),
    /// Made from other tensors, such as codes and their scales.
    Derived(Arc<DecodeRow>),
    /// Bytes that mean something only as a part of a derived tensor.
    Bytes(Arc<OpenFile>, u64),
    /// A type that we cannot compute with. That is an error only if the tensor is needed.
    Unsupported,
}

pub(crate) struct Tensor {
    pub name: String,
    /// The type as the file has it, for people.
    pub label: String,
    /// Outermost first.
    pub shape: Vec<usize>,
    kind: BlockType,
    storage: Storage,
    is_used: AtomicBool,
}

impl Tensor {
    fn new(name: &str, kind: BlockType, shape: Vec<usize>, storage: Storage) -> Result<Self> {
        let elements =
            shape.iter().try_fold(1u64, |product, &size| product.checked_mul(size as u64));
        let plausible = elements.is_some_and(|elements| (1..1 << 40).contains(&elements));
        ensure!(plausible, Model, "the tensor `{name}` has the impossible shape {shape:?}");
        Ok(Self {
            name: name.into(),
            label: kind.name().into(),
            shape,
            kind,
            storage,
            is_used: false.into(),
        })
    }

    pub(super) fn in_file(
        name: &str,
        kind: BlockType,
        shape: Vec<usize>,
        file: &Arc<OpenFile>,
        offset: u64,
    ) -> Result<Self> {
        let tensor = Self::new(name, kind, shape, Storage::File(file.clone(), offset))?;
        let whole_blocks = tensor.columns().is_multiple_of(kind.block_weights());
        ensure!(
            whole_blocks,
            Model,
            "the rows of the tensor `{name}` are not whole {} blocks",
            kind.name()
        );
        let end = offset.saturating_add((tensor.rows() * kind.row_bytes(tensor.columns())) as u64);
        ensure!(
            end <= file.length,
            Model,
            "the file ends before the tensor `{name}` does; download it again"
        );
        Ok(tensor)
    }

    pub(super) fn deferred(
        name: &str,
        kind: BlockType,
        shape: Vec<usize>,
        decode: impl Fn() -> std::io::Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(name, kind, shape, Storage::Deferred(Arc::new(decode)))
    }

    pub(super) fn derived(
        name: &str,
        kind: BlockType,
        shape: Vec<usize>,
        decode: impl Fn(usize, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(name, kind, shape, Storage::Derived(Arc::new(decode)))
    }

    pub(super) fn bytes(
        name: &str,
        shape: Vec<usize>,
        file: &Arc<OpenFile>,
        offset: u64,
    ) -> Result<Self> {
        let storage = Storage::Bytes(file.clone(), offset);
        Ok(Self { storage, ..Self::unsupported(name, "U8".into(), shape)? })
    }

    /// Reads from a tensor of [`Self::bytes`].
    pub(super) fn read_bytes(&self, start: usize, bytes: &mut [u8]) -> Result<()> {
        let Storage::Bytes(open, offset) = &self.storage else {
            bail!(Model, "the tensor `{}` has the type {}, not U8", self.name, self.label)
        };
        Ok(open.read(offset + start as u64, bytes)?)
    }

    pub(super) fn unsupported(name: &str, label: String, shape: Vec<usize>) -> Result<Self> {
        Ok(Self { label, ..Self::new(name, BlockType::F32, shape, Storage::Unsupported)? })
    }

    /// The file in which it lies as it is.
    pub(super) fn file(&self) -> Option<&Arc<OpenFile>> {
        match &self.storage {
            Storage::File(open, _) | Storage::Bytes(open, _) => Some(open),
            _ => None,
        }
    }

    pub fn kind(&self) -> BlockType {
        self.kind
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// All dimensions but the last.
    pub fn rows(&self) -> usize {
        self.elements() / self.columns()
    }

    /// The error for a tensor that does not have the `needed` shape.
    pub fn wrong_shape(&self, needed: &[usize]) -> Error {
        let Self { name, shape, .. } = self;
        Error::Model(format!(
            "the tensor `{name}` has the shape {shape:?}, but the settings need {needed:?}"
        ))
    }

    /// Whether it has been opened or skipped.
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    /// Notes that the model is known not to need it.
    pub fn skip(&self) {
        self.is_used.store(true, Relaxed);
    }

    /// Makes all rows readable.
    pub fn open(&self) -> Result<Rows> {
        self.is_used.store(true, Relaxed);
        let (name, columns) = (&self.name, self.columns());
        let storage = match &self.storage {
            Storage::Unsupported | Storage::Bytes(..) => {
                bail!(Model, "the tensor `{name}` has the unsupported type {}", self.label)
            }
            Storage::Deferred(decode) => {
                let bytes = decode()?;
                let whole = bytes.len() == self.rows() * self.kind.row_bytes(columns);
                ensure!(whole, Model, "the tensor `{name}` does not have the size of its shape");
                Storage::Memory(Arc::new(bytes))
            }
            readable => readable.clone(),
        };
        Ok(Rows { kind: self.kind, columns, range: 0..self.rows(), picks: None, storage })
    }
}

/// Some rows of a tensor.
#[derive(Clone)]
pub(crate) struct Rows {
    pub kind: BlockType,
    pub columns: usize,
    range: Range<usize>,
    /// Those of `range` that are read, in order, if not all.
    picks: Option<Vec<usize>>,
    storage: Storage,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.picks.as_ref().map_or(self.range.len(), Vec::len)
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.len() && self.picks.is_none());
        Self { range: self.range.start + rows.start..self.range.start + rows.end, ..self }
    }

    /// A vector as one row per element.
    pub fn into_column(self) -> Self {
        assert!(self.kind.is_float() && self.range.start == 0 && self.picks.is_none());
        Self { range: 0..self.len() * self.columns, columns: 1, ..self }
    }

    /// The rows with these indices, in this order.
    pub fn pick(self, picks: Vec<usize>) -> Self {
        assert!(picks.iter().all(|&row| row < self.len()) && self.picks.is_none());
        Self { picks: Some(picks), ..self }
    }

    /// One row for each column, as floats in memory.
    pub fn transposed(self, isa: InstructionSet) -> Result<Self> {
        let values = transpose(&self.all_floats(isa)?, self.columns);
        let bytes = values.into_iter().flat_map(f32::to_le_bytes).collect();
        let storage = Storage::Memory(Arc::new(bytes));
        Ok(Self {
            kind: BlockType::F32,
            columns: self.len(),
            range: 0..self.columns,
            picks: None,
            storage,
        })
    }

    pub fn read(&self, rows: Range<usize>, mut stored: &mut [u8]) -> Result<()> {
        let Some(picks) = &self.picks else { return self.read_from(rows.start, stored) };
        for run in picks[rows].chunk_by(|row, next| row + 1 == *next) {
            let length = run.len() * self.kind.row_bytes(self.columns);
            self.read_from(run[0], stored.split_off_mut(..length).expect("room for each row"))?;
        }
        Ok(())
    }

    fn read_from(&self, row: usize, stored: &mut [u8]) -> Result<()> {
        let start = (self.range.start + row) * self.kind.row_bytes(self.columns);
        match &self.storage {
            Storage::File(open, offset) => open.read(offset + start as u64, stored)?,
            Storage::Memory(bytes) => stored.copy_from_slice(&bytes[start..start + stored.len()]),
            Storage::Derived(decode) => {
                let rows = stored.chunks_mut(self.kind.row_bytes(self.columns));
                (self.range.start + row..)
                    .zip(rows)
                    .try_for_each(|(row, stored)| decode(row, stored))?
            }
            Storage::Deferred(_) | Storage::Bytes(..) | Storage::Unsupported => {
                unreachable!("settled by `open`")
            }
        }
        Ok(())
    }

    pub fn stored(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let mut stored = vec![0; rows.len() * self.kind.row_bytes(self.columns)];
        self.read(rows, &mut stored)?;
        Ok(stored)
    }

    pub fn floats(&self, isa: InstructionSet, rows: Range<usize>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rows.len() * self.columns];
        self.kind.dequantize(isa, &self.stored(rows)?, self.columns, &mut values);
        Ok(values)
    }

    pub fn all_floats(&self, isa: InstructionSet) -> Result<Vec<f32>> {
        self.floats(isa, 0..self.len())
    }

    /// Reads rows as another type, which must be one that can be quantized to.
    pub fn read_as(
        &self,
        isa: InstructionSet,
        kind: BlockType,
        rows: Range<usize>,
        stored: &mut [u8],
    ) -> Result<()> {
        if kind == self.kind {
            return self.read(rows, stored);
        }
        kind.quantize(isa, &self.floats(isa, rows)?, self.columns, stored);
        Ok(())
    }

    /// The rows in runs small enough to stay in the cache.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, step) = (self.len(), (1usize << 16).div_ceil(self.columns));
        (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
    }
}

/// From `[rows, columns]` to `[columns, rows]`.
pub(crate) fn transpose(values: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| values[column..].iter().step_by(columns).copied()).collect()
}
