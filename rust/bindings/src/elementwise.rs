//! Arithmetic on arrays of any strides and of mixed float types.

use half::{bf16, f16};
use numpy::ndarray::{ArrayView1, ArrayViewD, Axis};
use numpy::{PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::boundary::{InputError, detached};

/// The work goes through floats in runs that stay in the nearest cache.
const RUN: usize = 1024;

/// numpy has no bfloat16, so those come as their bits.
#[derive(FromPyObject)]
pub enum Operand<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F16(PyReadonlyArrayDyn<'py, f16>),
    Bf16(PyReadonlyArrayDyn<'py, u16>),
}

#[derive(FromPyObject)]
pub enum Destination<'py> {
    F32(PyReadwriteArrayDyn<'py, f32>),
    F16(PyReadwriteArrayDyn<'py, f16>),
    Bf16(PyReadwriteArrayDyn<'py, u16>),
}

/// Fills a buffer with an array's next elements, in row-major order.
type Reader<'a> = Box<dyn FnMut(&mut [f32]) + Send + 'a>;

fn reader<'a, T: Copy + Sync>(
    array: &'a ArrayViewD<'a, T>,
    widen: impl Fn(T) -> f32 + Send + 'a,
) -> Reader<'a> {
    let mut rows: Box<dyn Iterator<Item = ArrayView1<T>> + Send> = match array.as_slice() {
        Some(whole) => Box::new(std::iter::once(ArrayView1::from(whole))),
        None => Box::new(array.rows().into_iter()),
    };
    let mut row = ArrayView1::from(&[]);
    Box::new(move |mut buffer| {
        while !buffer.is_empty() {
            if row.is_empty() {
                row = rows.next().expect("as many elements as the output");
            }
            let (taken, rest) = row.split_at(Axis(0), row.len().min(buffer.len()));
            let filled = buffer.split_off_mut(..taken.len()).expect("no longer than the buffer");
            numpy::ndarray::Zip::from(filled)
                .and(taken)
                .for_each(|wide, &stored| *wide = widen(stored));
            row = rest;
        }
    })
}

impl Operand<'_> {
    fn read<T>(&self, shape: &[usize], work: impl FnOnce(Reader) -> PyResult<T>) -> PyResult<T> {
        match self {
            Self::F32(array) if array.shape() == shape => {
                work(reader(&array.as_array(), |value| value))
            }
            Self::F16(array) if array.shape() == shape => {
                work(reader(&array.as_array(), f16::to_f32))
            }
            Self::Bf16(array) if array.shape() == shape => {
                work(reader(&array.as_array(), |bits| bf16::from_bits(bits).to_f32()))
            }
            _ => Err(InputError::new_err("the operands do not have the shape of the result")),
        }
    }
}

fn combine<T: numpy::Element>(
    operation: &str,
    [left, right]: [Operand; 2],
    mut out: PyReadwriteArrayDyn<T>,
    narrow: impl Fn(f32) -> T + Send,
) -> PyResult<()> {
    fn apply(left: &mut [f32], right: &[f32], operation: impl Fn(f32, f32) -> f32) {
        left.iter_mut().zip(right).for_each(|(left, &right)| *left = operation(*left, right));
    }
    let operation: fn(&mut [f32], &[f32]) = match operation {
        "add" => |left, right| apply(left, right, |a, b| a + b),
        "sub" => |left, right| apply(left, right, |a, b| a - b),
        "mul" => |left, right| apply(left, right, |a, b| a * b),
        "div" => |left, right| apply(left, right, |a, b| a / b),
        other => return Err(InputError::new_err(format!("the operation {other:?} is unknown"))),
    };
    let (py, shape) = (out.py(), out.shape().to_vec());
    let out = out
        .as_array_mut()
        .into_slice()
        .ok_or_else(|| InputError::new_err("the result must be contiguous"))?;
    left.read(&shape, |mut read_left| {
        right.read(&shape, |mut read_right| {
            detached(py, move || {
                let (mut left, mut right) = ([0.0; RUN], [0.0; RUN]);
                for out in out.chunks_mut(RUN) {
                    read_left(&mut left[..out.len()]);
                    read_right(&mut right[..out.len()]);
                    operation(&mut left[..out.len()], &right);
                    out.iter_mut().zip(&left).for_each(|(out, &result)| *out = narrow(result));
                }
                Ok(())
            })
        })
    })
}

#[pyfunction]
pub fn elementwise(
    operation: &str,
    left: Operand,
    right: Operand,
    out: Destination,
) -> PyResult<()> {
    match out {
        Destination::F32(out) => combine(operation, [left, right], out, |value| value),
        Destination::F16(out) => combine(operation, [left, right], out, f16::from_f32),
        Destination::Bf16(out) => {
            combine(operation, [left, right], out, |value| bf16::from_f32(value).to_bits())
        }
    }
}
