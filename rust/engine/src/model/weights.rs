//! Reads tensors, and packs them at the chosen precision.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use dragoman_kernels::{
    Arena, Backing, BlockType, InstructionSet, Matrix, SelectiveLinear, SparseLinear,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::PackedFile;
use super::parts::{Found, Place};
use crate::checkpoint::{Checkpoint, Rows, Tensor};
use crate::error::{Result, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    Auto,
    Float32,
    Int8,
    Int4,
}

/// How much rounding a tensor bears.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TensorUse {
    Layer,
    /// Embeddings and the output layer, which lose the most below eight bits.
    Vocabulary,
    /// Small matrices whose errors would build up along a sequence. They are never rounded further.
    Sensitive,
    Floats,
}

/// Chooses the type that each matrix has in memory.
#[derive(Clone, Copy)]
pub(crate) struct Rounding {
    precision: Precision,
    /// What floats become under int8.
    byte_type: BlockType,
}

impl Rounding {
    pub fn new(precision: Precision, has_massive_activations: bool) -> Self {
        // Short blocks confine them, where spreading them would drown their whole block.
        let byte_type = if has_massive_activations { BlockType::Q8_0 } else { BlockType::Q8_128R };
        Self { precision, byte_type }
    }

    fn resident_type(self, stored: BlockType, usage: TensorUse) -> BlockType {
        let bits = stored.block_bytes() * 8 / stored.block_weights();
        let wants_floats = self.precision == Precision::Float32 || usage == TensorUse::Floats;
        match usage {
            _ if wants_floats && !stored.is_float() => BlockType::F32,
            _ if wants_floats => stored,
            TensorUse::Sensitive => stored,
            TensorUse::Layer if self.precision == Precision::Int4 && bits > 4 => BlockType::Q4_0,
            _ if stored.is_float() => self.byte_type,
            _ => stored,
        }
    }

    /// The memory that these tensors would take, were they all of one use.
    pub fn bytes(self, tensors: &[&Tensor], usage: TensorUse) -> usize {
        let bytes = |tensor: &&Tensor| {
            self.resident_type(tensor.kind(), usage)
                .resident_bytes([tensor.rows(), tensor.columns()])
        };
        let is_matrix = |tensor: &&&Tensor| tensor.rows() > 1 && tensor.columns() > 1;
        tensors.iter().filter(is_matrix).map(bytes).fold(0, usize::saturating_add)
    }
}

/// Fills a buffer with some stored rows.
trait ReadRows: Fn(Range<usize>, &mut [u8]) -> Result<()> + Sync {}

impl<F: Fn(Range<usize>, &mut [u8]) -> Result<()> + Sync> ReadRows for F {}

/// A hash of tensors, whose parts may come in any order.
#[derive(Default)]
struct Digest {
    sum: AtomicU64,
    tensors: AtomicU64,
}

impl Digest {
    /// Returns a function that adds the part of the next tensor that starts at some row.
    fn next_tensor(&self) -> impl Fn(usize, &[u8]) + Sync {
        let tensor = self.tensors.fetch_add(1, Relaxed) << 32;
        move |row, bytes| {
            _ = self.sum.fetch_add(xxh3_64_with_seed(bytes, tensor | row as u64), Relaxed)
        }
    }
}

/// Packed matrices, and their digest.
#[derive(Default)]
struct Shelf {
    arena: Arena,
    digest: Digest,
}

pub(crate) struct WeightReader<'a> {
    pub(super) isa: InstructionSet,
    pub(super) checkpoint: &'a Checkpoint,
    rounding: Rounding,
    /// Asked between tensors.
    proceed: &'a (dyn Fn() -> Result<()> + Sync),
    /// The checkpoint's matrices, which may be in a file, and all else.
    matrices: Shelf,
    others: Shelf,
    file: Option<PackedFile>,
    bytes: AtomicUsize,
}

impl<'a> WeightReader<'a> {
    /// The matrices go to `file`, or else to about `expected_bytes` of memory.
    pub fn new(
        isa: InstructionSet,
        checkpoint: &'a Checkpoint,
        rounding: Rounding,
        (file, expected_bytes): (Option<PackedFile>, usize),
        proceed: &'a (dyn Fn() -> Result<()> + Sync),
    ) -> Result<Self> {
        let (arena, known) = match &file {
            Some(file) => file.arena()?,
            None => (Arena::with_capacity(expected_bytes), 0),
        };
        let matrices = Shelf { arena, digest: Digest { sum: known.into(), tensors: 0.into() } };
        Ok(Self {
            isa,
            checkpoint,
            rounding,
            proceed,
            matrices,
            others: Shelf::default(),
            file,
            bytes: 0.into(),
        })
    }

    /// False if an earlier load has left them packed in a file.
    pub fn reads_matrices(&self) -> bool {
        self.matrices.arena.backing() != Backing::FilledFile
    }

    /// Returns a hash of every weight as it is used, and the memory that they take.
    pub fn finish(self) -> Result<([u64; 2], usize)> {
        let digests = [&self.matrices, &self.others].map(|shelf| shelf.digest.sum.load(Relaxed));
        if let Some(file) = self.file {
            file.finish(&self.matrices.arena, digests[0])?;
        }
        Ok((digests, self.bytes.into_inner()))
    }

    pub(super) fn matrix(&self, rows: &Rows, usage: TensorUse) -> Result<Matrix> {
        let kind = self.rounding.resident_type(rows.kind, usage);
        self.pack(&self.matrices, kind, [rows.len(), rows.columns], |run, stored| {
            rows.read_as(self.isa, kind, run, stored)
        })
    }

    /// An embedding or an output layer.
    pub(super) fn table(&self, tensor: &Tensor, shape: [usize; 2]) -> Result<Matrix> {
        if [tensor.rows(), tensor.columns()] != shape {
            return Err(tensor.wrong_shape(&shape));
        }
        let scale = self.scales(tensor, 1)?.map_or(1.0, |scales| scales[0]);
        Ok(self.matrix(&tensor.open()?, TensorUse::Vocabulary)?.scaled(scale))
    }

    /// What multiplies a place's matrix in `tensor`.
    pub(super) fn scale(&self, tensor: &Tensor, place: Place) -> Result<f32> {
        let stacked = place.stacked(tensor);
        Ok(self.scales(tensor, stacked)?.map_or(1.0, |scales| scales[place.member % stacked]))
    }

    /// GGUF keeps a factor for each of the `count` matrices of some tensors beside them.
    fn scales(&self, tensor: &Tensor, count: usize) -> Result<Option<Vec<f32>>> {
        let sibling = tensor
            .name
            .strip_suffix(".weight")
            .and_then(|stem| self.checkpoint.tensors.get(&format!("{stem}.scale")));
        sibling
            .filter(|scales| scales.elements() == count)
            .map(|scales| self.vector(scales, count))
            .transpose()
    }

    /// `values` is `[rows, columns]`.
    pub(super) fn float_matrix(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        self.pack(&self.others, BlockType::F32, [values.len() / columns, columns], |run, stored| {
            BlockType::F32.quantize(
                self.isa,
                &values[run.start * columns..run.end * columns],
                columns,
                stored,
            );
            Ok(())
        })
    }

    fn pack(
        &self,
        shelf: &Shelf,
        kind: BlockType,
        shape: [usize; 2],
        read: impl ReadRows,
    ) -> Result<Matrix> {
        self.bytes.fetch_add(kind.resident_bytes(shape), Relaxed);
        Matrix::read(self.isa, &shelf.arena, kind, shape, self.digesting(shelf, read)?)
    }

    /// Starts on the next matrix: what `read` gives is added to the digest.
    fn digesting(&self, shelf: &Shelf, read: impl ReadRows) -> Result<impl ReadRows> {
        (self.proceed)()?;
        let digest = shelf.digest.next_tensor();
        Ok(move |run: Range<usize>, stored: &mut [u8]| {
            read(run.clone(), stored).map(|()| digest(run.start, stored))
        })
    }

    pub(super) fn floats(&self, rows: &Rows) -> Result<Vec<f32>> {
        let values = rows.all_floats(self.isa)?;
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.others.digest.next_tensor()(0, &bytes);
        self.bytes.fetch_add(bytes.len(), Relaxed);
        Ok(values)
    }

    /// A tensor of `length` floats as one row per element.
    pub(super) fn column(&self, tensor: &Tensor, length: usize) -> Result<Rows> {
        if tensor.elements() != length {
            return Err(tensor.wrong_shape(&[length]));
        }
        ensure!(tensor.kind().is_float(), Model, "the vector `{}` is quantized", tensor.name);
        Ok(tensor.open()?.into_column())
    }

    pub(super) fn vector(&self, tensor: &Tensor, length: usize) -> Result<Vec<f32>> {
        self.floats(&self.column(tensor, length)?)
    }

    pub(super) fn selective_linear(
        &self,
        weight: &Tensor,
        bias: Option<Vec<f32>>,
    ) -> Result<SelectiveLinear> {
        let kind = if self.rounding.precision == Precision::Float32 {
            BlockType::F32
        } else {
            BlockType::Q8_128
        };
        let rows = weight.open()?;
        let read = self
            .digesting(&self.matrices, |run, stored| rows.read_as(self.isa, kind, run, stored))?;
        let layer = SelectiveLinear::read(
            &self.matrices.arena,
            kind,
            [rows.len(), rows.columns],
            bias,
            read,
        )?;
        self.bytes.fetch_add(layer.resident_bytes(), Relaxed);
        Ok(layer)
    }

    pub(super) fn can_be_sparse(&self, weight: &Tensor) -> bool {
        // It does without the rotation, which would fill in the zeros.
        self.rounding.resident_type(weight.kind(), TensorUse::Layer) == BlockType::Q8_128R
            && SparseLinear::takes(weight.columns())
    }

    pub(super) fn sparse_linear(&self, found: Found) -> Result<SparseLinear> {
        let rows = found.weight.open()?;
        let bias = found.bias.map(|bias| self.vector(bias, rows.len())).transpose()?;
        let read = self.digesting(&self.matrices, |run, stored| {
            rows.read_as(self.isa, SparseLinear::KIND, run, stored)
        })?;
        let layer =
            SparseLinear::read(&self.matrices.arena, [rows.len(), rows.columns], bias, read)?;
        self.bytes.fetch_add(layer.resident_bytes(), Relaxed);
        Ok(layer)
    }
}
