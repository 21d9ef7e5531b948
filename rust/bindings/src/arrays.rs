//! Block types and their products, on numpy arrays.

use dragoman_engine as engine;
use dragoman_kernels::{self as kernels, Arena, BlockType, Epilogue, Linear, ProductScratch};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::boundary::{InputError, detached};

fn named(block_type: &str) -> PyResult<BlockType> {
    BlockType::from_name(block_type).filter(|kind| kind.gguf_id().is_some()).ok_or_else(|| {
        let known = BlockType::ALL.iter().filter(|kind| kind.gguf_id().is_some());
        let names: Vec<_> = known.map(|kind| kind.name()).collect();
        InputError::new_err(format!(
            "the block type {block_type:?} is not one of {}",
            names.join(", ")
        ))
    })
}

/// The whole blocks in a row of `length` things, `per_block` each.
fn blocks_in(length: usize, per_block: usize, kind: BlockType, things: &str) -> PyResult<usize> {
    if length == 0 || !length.is_multiple_of(per_block) {
        let name = kind.name();
        return Err(InputError::new_err(format!(
            "a row has {length} {things}, but a {name} block has {per_block}"
        )));
    }
    Ok(length / per_block)
}

/// Runs `work` on the rows of `input`, contiguous, and on those of a new array.
fn map_rows<'py, A: numpy::Element + Clone, B: numpy::Element + Clone + Default>(
    input: &PyReadonlyArray2<'py, A>,
    columns: usize,
    work: impl FnOnce(&[A], &mut [B]) -> engine::Result<()> + Send,
) -> PyResult<Bound<'py, PyArray2<B>>> {
    let view = input.as_array();
    let output = detached(input.py(), || {
        let (shape, mut elements) = ((view.nrows(), columns), Vec::new());
        let count = shape.0.saturating_mul(columns);
        let too_large =
            |_| engine::Error::Input(format!("a result of shape {shape:?} does not fit in memory"));
        elements.try_reserve_exact(count).map_err(too_large)?;
        elements.resize(count, B::default());
        let mut output = Array2::from_shape_vec(shape, elements).expect("counted");
        work(
            view.as_standard_layout().as_slice().expect("standard"),
            output.as_slice_mut().expect("standard"),
        )?;
        Ok(output)
    })?;
    Ok(output.into_pyarray(input.py()))
}

#[pyfunction]
pub fn block_size(block_type: &str) -> PyResult<(usize, usize)> {
    named(block_type).map(|kind| (kind.block_weights(), kind.block_bytes()))
}

#[pyfunction]
pub fn quantize<'py>(
    values: PyReadonlyArray2<'py, f32>,
    block_type: &str,
) -> PyResult<Bound<'py, PyArray2<u8>>> {
    let (kind, columns) = (named(block_type)?, values.shape()[1]);
    if !kind.can_quantize() {
        let choices = "F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0 or Q5_1";
        return Err(InputError::new_err(format!(
            "{} can be read but not written; quantize to {choices}",
            kind.name()
        )));
    }
    let bytes = blocks_in(columns, kind.block_weights(), kind, "values")? * kind.block_bytes();
    map_rows(&values, bytes, |values, stored| {
        engine::instruction_set().map(|isa| kind.quantize(isa, values, columns, stored))
    })
}

#[pyfunction]
pub fn dequantize<'py>(
    blocks: PyReadonlyArray2<'py, u8>,
    block_type: &str,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let kind = named(block_type)?;
    let columns =
        blocks_in(blocks.shape()[1], kind.block_bytes(), kind, "bytes")? * kind.block_weights();
    map_rows(&blocks, columns, |stored, values| {
        engine::instruction_set().map(|isa| kind.dequantize(isa, stored, columns, values))
    })
}

#[pyclass(frozen, module = "dragoman._native")]
pub struct Matrix {
    layer: Linear,
    threads: engine::DefaultThreads,
}

#[pymethods]
impl Matrix {
    #[new]
    fn new(py: Python, blocks: PyReadonlyArray2<u8>, block_type: &str) -> PyResult<Self> {
        let (kind, blocks) = (named(block_type)?, blocks.as_array());
        let (rows, row_bytes) = blocks.dim();
        let columns =
            blocks_in(row_bytes, kind.block_bytes(), kind, "bytes")? * kind.block_weights();
        if rows == 0 {
            return Err(InputError::new_err("the matrix has no rows"));
        }
        detached(py, || {
            let (isa, threads, blocks) = (
                engine::instruction_set()?,
                engine::DefaultThreads::default(),
                blocks.as_standard_layout(),
            );
            let stored = blocks.as_slice().expect("standard");
            let read = |rows: std::ops::Range<usize>, buffer: &mut [u8]| {
                buffer.copy_from_slice(&stored[rows.start * row_bytes..rows.end * row_bytes]);
                engine::Result::Ok(())
            };
            let weights = threads.pool()?.install(|| {
                kernels::Matrix::read(isa, &Arena::default(), kind, [rows, columns], read)
            })?;
            Ok(Self { layer: weights.into(), threads })
        })
    }

    fn multiply<'py>(
        &self,
        inputs: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (given, needed) = (inputs.shape()[1], self.layer.inputs());
        if given != needed {
            return Err(InputError::new_err(format!(
                "the inputs have {given} columns, but the matrix has {needed}"
            )));
        }
        map_rows(&inputs, self.layer.outputs(), |inputs, outputs| {
            let pool = self.threads.pool()?;
            let team = &mut pool.team(engine::instruction_set()?, usize::MAX);
            kernels::project(
                team,
                &mut ProductScratch::default(),
                inputs,
                [self.layer.to(Epilogue::Store, outputs)],
            );
            Ok(())
        })
    }
}
