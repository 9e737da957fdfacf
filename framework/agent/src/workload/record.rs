//! A record: one block that names itself and proves that it is whole.
//!
//! | Bytes | Field |
//! |---|---|
//! | 0-7 | `VOLQUAKE` |
//! | 8-15 | The scenario's nonce |
//! | 16-23 | The record's number |
//! | 24-27 | The slot that it was written to |
//! | 28-4091 | Noise that follows from the above, so that no backend can compress or deduplicate it |
//! | 4092-4095 | CRC-32 of the rest |

use bytes::{Buf, BufMut};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(super) const SIZE: usize = 4096;
const MAGIC: &[u8] = b"VOLQUAKE";
const BODY: usize = SIZE - 4;

#[derive(Debug, PartialEq)]
pub(super) enum Found {
    Nothing,
    Record(u64),
    Torn,
    Foreign,
}

pub(super) fn encode(block: &mut [u8], nonce: u64, record: u64, slot: u32) {
    let (body, mut checksum) = block.split_at_mut(BODY);
    let mut rest = &mut *body;
    rest.put_slice(MAGIC);
    rest.put_u64(nonce);
    rest.put_u64(record);
    rest.put_u32(slot);
    ChaCha8Rng::seed_from_u64(nonce ^ record).fill_bytes(rest);
    checksum.put_u32(crc32fast::hash(body));
}

pub(super) fn decode(block: &[u8], nonce: u64, slot: u32) -> Found {
    let Some(mut fields) = block.strip_prefix(MAGIC) else { return Found::Nothing };
    if block.len() != SIZE || (&block[BODY..]).get_u32() != crc32fast::hash(&block[..BODY]) {
        return Found::Torn;
    }
    match (fields.get_u64(), fields.get_u64(), fields.get_u32()) {
        (other, ..) if other != nonce => Found::Foreign,
        (_, record, home) if home == slot => Found::Record(record),
        _ => Found::Torn,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_the_exact_record_in_its_own_slot_is_accepted(nonce: u64, record: u64, slot: u32, bit in 0..SIZE * 8) {
            let mut block = [0; SIZE];
            encode(&mut block, nonce, record, slot);
            prop_assert_eq!(decode(&block, nonce, slot), Found::Record(record));
            prop_assert_eq!(decode(&block, !nonce, slot), Found::Foreign);
            prop_assert_eq!(decode(&block, nonce, !slot), Found::Torn);
            prop_assert!(matches!(decode(&block[..bit / 8], nonce, slot), Found::Torn | Found::Nothing));
            block[bit / 8] ^= 1 << (bit % 8);
            prop_assert!(matches!(decode(&block, nonce, slot), Found::Torn | Found::Nothing));
        }
    }
}
