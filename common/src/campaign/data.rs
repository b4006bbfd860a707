//! Finds the elements in a NumPy `.npy` file or a raw one.

use crate::spec::ElementType;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Where a file's elements start, in bytes, and how many there are.
#[derive(Debug, PartialEq)]
pub(super) struct Extent {
    pub(super) offset: u64,
    pub(super) length: u64,
}

/// Finds the elements in the file `name`. An error reads as a sentence after that name: "is big-endian; ...".
pub(super) fn locate(name: &str, bytes: &[u8], element: ElementType) -> Result<Extent, String> {
    let width = element.bytes();
    if let Some(rest) = bytes.strip_prefix(MAGIC) {
        let (header, data) = split(rest).ok_or("has a damaged header; save it again with numpy.save")?;
        let length = check_header(header, element)?;
        if length.checked_mul(width as u64) != Some(data.len() as u64) {
            return Err(format!("should hold {length} elements, but has {} bytes of them; save it again", data.len()));
        }
        return Ok(Extent { offset: (bytes.len() - data.len()) as u64, length });
    }
    if [".npy", ".npz"].iter().any(|ending| name.to_ascii_lowercase().ends_with(ending)) {
        return Err("is not one NumPy array; save it with numpy.save".to_owned());
    }
    if !bytes.len().is_multiple_of(width) {
        return Err(format!("has {} bytes, which is no whole number of `{}`", bytes.len(), element.as_str()));
    }
    Ok(Extent { offset: 0, length: (bytes.len() / width) as u64 })
}

/// The header and the data, from what follows the magic string.
fn split(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (header_bytes, rest) = match bytes {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (header, data) = rest.split_at_checked(header_bytes as usize)?;
    Some((str::from_utf8(header).ok()?, data))
}

/// The number of elements. A header reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn check_header(header: &str, element: ElementType) -> Result<u64, String> {
    let header = header.replace('"', "'").replace(' ', "");
    let between = |start: &str, end: char| Some(header.split_once(start)?.1.split_once(end)?.0);
    let unreadable = "is not a plain array of numbers; save one with numpy.save";
    let (descr, shape) = between("'descr':'", '\'').zip(between("'shape':(", ')')).ok_or(unreadable)?;
    let sides = shape.split_terminator(',').map(|side| side.trim_end_matches('L').parse::<u64>());
    let sides = sides.collect::<Result<Vec<_>, _>>().map_err(|_| unreadable)?;
    if descr.starts_with('>') {
        return Err("is big-endian; convert it with astype before saving".to_owned());
    }
    let kind = descr.trim_start_matches(['<', '|', '=']);
    let agrees = match element {
        // NumPy has no such type, so it is saved as its bits.
        ElementType::Bf16 => matches!(kind, "V2" | "u2" | "i2"),
        ElementType::U8 if kind == "b1" => true,
        _ => kind == format!("{}{}", &element.as_str()[..1], element.bytes()),
    };
    if !agrees {
        let wanted = element.as_str();
        return Err(format!("holds NumPy's {descr:?}, not `{wanted}`; change `type`, or convert it with astype"));
    }
    if header.contains("'fortran_order':True") && sides.iter().filter(|&&side| side > 1).count() > 1 {
        return Err("is in Fortran order; save numpy.ascontiguousarray of it, or its transpose".to_owned());
    }
    sides.into_iter().try_fold(1, u64::checked_mul).ok_or_else(|| unreadable.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(descr: &str, order: &str, shape: &str, data_bytes: usize) -> Vec<u8> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
        [MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), &vec![0; data_bytes]].concat()
    }

    #[test]
    fn arrays_of_any_shape_and_raw_files_are_counted() {
        let length = |bytes: &[u8], element| locate("a", bytes, element).unwrap().length;
        assert_eq!(length(&npy("<f4", "False", "(2, 3)", 24), ElementType::F32), 6);
        assert_eq!(length(&npy("<f2", "True", "(5,)", 10), ElementType::F16), 5);
        assert_eq!(length(&npy("|i1", "False", "()", 1), ElementType::I8), 1);
        assert_eq!(length(&npy("|V2", "False", "(4,)", 8), ElementType::Bf16), 4);
        assert_eq!(locate("a.bin", &[0; 16], ElementType::F64), Ok(Extent { offset: 0, length: 2 }));
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        let whole = npy("<f4", "False", "(2, 3)", 24);
        for (bytes, words) in [
            (npy("<f8", "False", "(3,)", 24), "not `f32`"),
            (npy(">f4", "False", "(6,)", 24), "big-endian"),
            (npy("<f4", "True", "(2, 3)", 24), "Fortran"),
            (npy("<f4", "False", "(99999999999, 99999999999)", 24), "plain array"),
            (b"PK\x03\x04".to_vec(), "not one NumPy array"),
        ] {
            assert!(locate("a.npy", &bytes, ElementType::F32).unwrap_err().contains(words), "{words}");
        }
        assert!((0..whole.len()).all(|end| locate("a.npy", &whole[..end], ElementType::F32).is_err()));
        assert!(locate("a.bin", &[0; 7], ElementType::F32).is_err());
    }
}
