//! Works out where the canonical ABI puts a value's parts.
//!
//! Flat arguments are laid out like memory in which every scalar takes 8 bytes, so the same generated code can fill
//! either. That holds because the interface has no floats.

use super::model::{Shape, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Memory,
    Flat,
}

#[derive(Clone, Copy)]
pub struct Extent {
    pub size: usize,
    pub align: usize,
}

impl Layout {
    pub fn extent(self, ty: &Type) -> Extent {
        match ty {
            Type::Bool => self.scalar(1),
            Type::U32 => self.scalar(4),
            Type::U64 | Type::S64 => self.scalar(8),
            Type::String | Type::Bytes | Type::List(_) => {
                Extent { size: 2 * self.scalar(4).size, ..self.scalar(4) }
            }
            Type::Option(value) => self.variant([&**value]).1,
            Type::Named(named) => match &named.shape {
                Shape::Record(fields) => self.record(fields.iter().map(|field| &field.ty)).1,
                Shape::Enum(cases) | Shape::Variant(cases) => {
                    self.variant(cases.iter().flat_map(|case| &case.ty)).1
                }
            },
        }
    }

    /// Returns the offset of each field, and the extent of the whole record.
    pub fn record<'a>(self, fields: impl IntoIterator<Item = &'a Type>) -> (Vec<usize>, Extent) {
        let mut offsets = Vec::new();
        let mut end = 0_usize;
        let mut align = 1;
        for field in fields.into_iter().map(|ty| self.extent(ty)) {
            let offset = end.next_multiple_of(field.align);
            offsets.push(offset);
            end = offset + field.size;
            align = align.max(field.align);
        }
        (offsets, Extent { size: end.next_multiple_of(align), align })
    }

    /// Returns the offset of the payload, which follows a tag of one byte, and the extent of the whole variant.
    pub fn variant<'a>(self, payloads: impl IntoIterator<Item = &'a Type>) -> (usize, Extent) {
        let extents: Vec<_> = payloads.into_iter().map(|ty| self.extent(ty)).collect();
        let align =
            extents.iter().map(|extent| extent.align).fold(self.scalar(1).align, usize::max);
        let size = extents.iter().map(|extent| extent.size).max().unwrap_or(0);
        (align, Extent { size: (align + size).next_multiple_of(align), align })
    }

    fn scalar(self, bytes: usize) -> Extent {
        let size = if self == Self::Flat { 8 } else { bytes };
        Extent { size, align: size }
    }
}
