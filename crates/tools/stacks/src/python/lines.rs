//! CPython's three forms of line table. Each function gives the line of the instruction at a byte
//! offset, counted from the function's first line.

/// 3.9: how far the next line's code starts from the last, and how far its number is.
pub fn by_starts(table: &[u8], offset: u64) -> i64 {
    let mut start = 0;
    let has_begun = |pair: &&[u8]| {
        start += u64::from(pair[0]);
        start <= offset
    };
    table.chunks_exact(2).take_while(has_begun).map(|pair| i64::from(pair[1] as i8)).sum()
}

/// 3.10: how long a line's code is, and how far its number is from the last. -128 is no line.
pub fn by_lengths(table: &[u8], offset: u64) -> i64 {
    let mut end = 0;
    let has_begun = |pair: &&[u8]| {
        let start = end;
        end += u64::from(pair[0]);
        start <= offset
    };
    let steps = table.chunks_exact(2).take_while(has_begun).map(|pair| pair[1] as i8);
    steps.filter(|&step| step != i8::MIN).map(i64::from).sum()
}

/// From 3.11 on: only an entry's first byte has the high bit, with its form and its code's length.
pub fn by_locations(table: &[u8], offset: u64) -> i64 {
    let (mut line, mut end) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 128 == 0) {
        line += match entry[0] >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&entry[1..]),
            _ => 0,
        };
        end += 2 * u64::from((entry[0] & 7) + 1);
        if end > offset {
            break;
        }
    }
    line
}

/// Six bits to a byte, lowest first, with the sign in the lowest of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let len = bytes.iter().take(5).take_while(|&&byte| byte & 64 != 0).count();
    let digits = bytes.iter().take(len + 1).rev();
    let value = digits.fold(0, |value, &byte| value << 6 | i64::from(byte & 63));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_go_far_forward_and_back() {
        let lines = |decode: fn(&[u8], u64) -> i64, table: &[u8]| {
            [0, 2, 4, 6].map(|offset| decode(table, offset))
        };
        assert_eq!(lines(by_starts, &[0, 1, 4, 127, 0, 73, 2, 254]), [1, 1, 201, 199]);
        assert_eq!(lines(by_lengths, &[4, 1, 0, 127, 2, 73, 2, 254]), [1, 1, 201, 199]);
        assert_eq!(lines(by_locations, &[0xd9, 4, 9, 0xe8, 0x50, 6, 0xe8, 5]), [1, 1, 201, 199]);
    }

    #[test]
    fn garbage_gives_a_bounded_line() {
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..5000 {
            let table: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
            for decode in [by_starts, by_lengths, by_locations] {
                assert!(decode(&table, random.u64(..200)).unsigned_abs() < 1 << 41);
            }
        }
    }
}
