//! Kerberos's AES encryption types: 17 and 18 from RFC 3962, over RFC 3961's profile, and 19 and 20 from RFC 8009.

use aes::cipher::{BlockCipherEncrypt, KeyInit, KeyIvInit};
use aes::{Aes128, Aes256};
use cts::{CbcCs3, Decrypt, Encrypt};
use hmac::{Hmac, Mac};
use sha1::Sha1;
use sha2::{Sha256, Sha384};
use subtle::ConstantTimeEq;

pub const BLOCK_BYTES: usize = 16;
pub const MAX_KEY_BYTES: usize = 32;
const ZERO_IV: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// What a key is used for, so that a message of one kind cannot pass for another.
pub mod usage {
    pub const TICKET: u32 = 2;
    pub const AUTHENTICATOR: u32 = 11;
    pub const AP_REP: u32 = 12;
    pub const ACCEPTOR_SEAL: u32 = 22;
    pub const INITIATOR_SEAL: u32 = 24;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enctype {
    Aes128Sha1 = 17,
    Aes256Sha1 = 18,
    Aes128Sha256 = 19,
    Aes256Sha384 = 20,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Checksum = 0x99,
    Encryption = 0xaa,
    Integrity = 0x55,
}

impl Enctype {
    pub fn from_number(number: i32) -> Option<Self> {
        [Self::Aes128Sha1, Self::Aes256Sha1, Self::Aes128Sha256, Self::Aes256Sha384]
            .into_iter()
            .find(|known| *known as i32 == number)
    }

    pub fn key_bytes(self) -> usize {
        if matches!(self, Self::Aes128Sha1 | Self::Aes128Sha256) { 16 } else { 32 }
    }

    pub fn checksum_bytes(self) -> usize {
        match self {
            Self::Aes128Sha1 | Self::Aes256Sha1 => 12,
            Self::Aes128Sha256 => 16,
            Self::Aes256Sha384 => 24,
        }
    }

    fn is_rfc_8009(self) -> bool {
        matches!(self, Self::Aes128Sha256 | Self::Aes256Sha384)
    }

    fn hmac(self, key: &[u8], parts: &[&[u8]], length: usize) -> Vec<u8> {
        fn compute<M: Mac + KeyInit>(key: &[u8], parts: &[&[u8]], length: usize) -> Vec<u8> {
            let mut mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
            parts.iter().for_each(|part| mac.update(part));
            mac.finalize().into_bytes()[..length].to_vec()
        }
        match self {
            Self::Aes128Sha1 | Self::Aes256Sha1 => compute::<Hmac<Sha1>>(key, parts, length),
            Self::Aes128Sha256 => compute::<Hmac<Sha256>>(key, parts, length),
            Self::Aes256Sha384 => compute::<Hmac<Sha384>>(key, parts, length),
        }
    }
}

/// An encryption type as `klist -e` names it.
pub fn enctype_name(number: i32) -> String {
    let name = match number {
        1..=3 => "single DES",
        16 => "des3-cbc-sha1",
        17 => "aes128-cts-hmac-sha1-96",
        18 => "aes256-cts-hmac-sha1-96",
        19 => "aes128-cts-hmac-sha256-128",
        20 => "aes256-cts-hmac-sha384-192",
        23 | 24 => "arcfour-hmac",
        25 => "camellia128-cts-cmac",
        26 => "camellia256-cts-cmac",
        _ => return format!("encryption type {number}"),
    };
    name.into()
}

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Key {
    enctype: Enctype,
    bytes: Vec<u8>,
}

/// Evaluates `$body` with `$aes` as the cipher for a key of that type.
macro_rules! with_aes {
    ($enctype:expr, $aes:ident => $body:expr) => {
        if $enctype.key_bytes() == 16 {
            type $aes = Aes128;
            $body
        } else {
            type $aes = Aes256;
            $body
        }
    };
}

impl Key {
    /// `None` if the length is not that of the type.
    pub fn new(enctype: Enctype, bytes: &[u8]) -> Option<Self> {
        (bytes.len() == enctype.key_bytes()).then(|| Self { enctype, bytes: bytes.to_vec() })
    }

    pub fn from_random(enctype: Enctype, random: &[u8; MAX_KEY_BYTES]) -> Self {
        Self { enctype, bytes: random[..enctype.key_bytes()].to_vec() }
    }

    pub fn enctype(&self) -> Enctype {
        self.enctype
    }

    pub fn expose(&self) -> &[u8] {
        &self.bytes
    }

    pub fn encrypt(&self, usage: u32, confounder: [u8; BLOCK_BYTES], message: &[u8]) -> Vec<u8> {
        let plain = [&confounder, message].concat();
        let (key, mut cipher) = (self.derive(usage, Purpose::Encryption), plain.clone());
        with_aes!(self.enctype, Aes => cts::<Aes>(&key).encrypt(&mut cipher)).expect("the confounder is a block");
        let tag = self.integrity_tag(usage, &plain, &cipher);
        [cipher, tag].concat()
    }

    /// `None` unless this key encrypted exactly these bytes, for this usage.
    pub fn decrypt(&self, usage: u32, sealed: &[u8]) -> Option<Vec<u8>> {
        let (cipher, tag) = sealed.split_at(sealed.len().checked_sub(self.enctype.checksum_bytes())?);
        // No Kerberos message is empty, and the `cts` crate cannot decrypt the confounder's block alone.
        if cipher.len() <= BLOCK_BYTES {
            return None;
        }
        let (key, mut plain) = (self.derive(usage, Purpose::Encryption), cipher.to_vec());
        with_aes!(self.enctype, Aes => cts::<Aes>(&key).decrypt(&mut plain)).ok()?;
        bool::from(self.integrity_tag(usage, &plain, cipher).ct_eq(tag)).then(|| plain.split_off(BLOCK_BYTES))
    }

    /// Of the parts, joined.
    pub fn checksum(&self, usage: u32, parts: &[&[u8]]) -> Vec<u8> {
        self.enctype.hmac(&self.derive(usage, Purpose::Checksum), parts, self.enctype.checksum_bytes())
    }

    fn integrity_tag(&self, usage: u32, plain: &[u8], cipher: &[u8]) -> Vec<u8> {
        let covered: &[&[u8]] = if self.enctype.is_rfc_8009() { &[&ZERO_IV, cipher] } else { &[plain] };
        self.enctype.hmac(&self.derive(usage, Purpose::Integrity), covered, self.enctype.checksum_bytes())
    }

    fn derive(&self, usage: u32, purpose: Purpose) -> Vec<u8> {
        let label = [&usage.to_be_bytes()[..], &[purpose as u8]].concat();
        let enctype = self.enctype;
        if enctype.is_rfc_8009() {
            let length = if purpose == Purpose::Encryption { enctype.key_bytes() } else { enctype.checksum_bytes() };
            let bits = (8 * length as u32).to_be_bytes();
            return enctype.hmac(&self.bytes, &[&1_u32.to_be_bytes(), &label, &[0], &bits], length);
        }
        let (mut block, mut derived) = (n_fold(&label).into(), Vec::new());
        while derived.len() < enctype.key_bytes() {
            with_aes!(enctype, Aes => Aes::new_from_slice(&self.bytes).expect("checked").encrypt_block(&mut block));
            derived.extend_from_slice(&block);
        }
        derived
    }
}

fn cts<Aes: aes::cipher::BlockSizeUser>(key: &[u8]) -> CbcCs3<Aes>
where
    CbcCs3<Aes>: KeyIvInit,
{
    CbcCs3::new_from_slices(key, &ZERO_IV).expect("the key was derived for this cipher")
}

/// RFC 3961's 128-fold: copies of the input, each rotated right by 13 bits more, until they fill whole blocks, and then
/// the ones' complement sum of those blocks.
fn n_fold(input: &[u8]) -> [u8; BLOCK_BYTES] {
    let width = 8 * input.len();
    let (mut sum, mut block, mut position) = (0_u128, 0_u128, 0);
    loop {
        let source = (position % width + width - 13 * (position / width) % width) % width;
        block = block << 1 | u128::from(input[source / 8] >> (7 - source % 8) & 1);
        position += 1;
        if position % 128 == 0 {
            let (wrapped, carry) = sum.overflowing_add(block);
            sum = wrapped + u128::from(carry);
            if position % width == 0 {
                return sum.to_be_bytes();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Enctype::*;
    use super::*;

    const RFC_8009_KEY_128: &str = "3705d96080c17728a0e800eab6e0d23c";
    const RFC_8009_KEY_256: &str = "6d404d37faf79f9df0d33568d320669800eb4836472ea8a026d16b7182460c52";

    fn key(enctype: Enctype, text: &str) -> Key {
        Key::new(enctype, &hex::decode(text).unwrap()).unwrap()
    }

    fn counting(length: u8) -> Vec<u8> {
        (0..length).collect()
    }

    #[test]
    fn n_fold_gives_the_value_in_rfc_3961() {
        assert_eq!(hex::encode(n_fold(b"kerberos")), "6b65726265726f737b9b5b2b93132b93");
    }

    #[test]
    fn ciphertext_stealing_is_the_variant_in_rfc_3962() {
        for (plain, expected) in [
            ("I would like the ", "c6353568f2bf8cb4d8a580362da7ff7f97"),
            ("I would like the General Gau's C", "39312523a78662d5be7fcbcc98ebf5a897687268d6ecccc0c07b25e25ecfe584"),
        ] {
            let mut buffer = plain.as_bytes().to_vec();
            cts::<Aes128>(b"chicken teriyaki").encrypt(&mut buffer).unwrap();
            assert_eq!(hex::encode(buffer), expected);
        }
    }

    #[test]
    fn checksums_are_those_of_rfc_8009() {
        let checksum = |enctype, text| hex::encode(key(enctype, text).checksum(2, &[&counting(21)]));
        assert_eq!(checksum(Aes128Sha256, RFC_8009_KEY_128), "d78367186643d67b411cba9139fc1dee");
        assert_eq!(checksum(Aes256Sha384, RFC_8009_KEY_256), "45ee791567eefca37f4ac1e0222de80d43c3bfa06699672a");
    }

    /// RFC 3962 has no whole message, so the first two are from MIT's tests.
    #[test]
    fn messages_are_those_of_mit_and_of_rfc_8009() {
        for (key, usage, message, confounder, sealed) in [
            (
                key(Aes128Sha1, "9062430c8cda3388922e6d6a509f5b7a"),
                2,
                b"9 bytesss".to_vec(),
                "94b491f481485b9a0678cd3c4ea386ad",
                "68fb9679601f45c78857b2bf820fd6e53eca8d42fd4b1d7024a09205abb7cd2ec26c355d2f",
            ),
            (
                key(Aes256Sha1, "f1c795e9248a09338d82c3f8d5b567040b0110736845041347235b1404231398"),
                4,
                b"30 bytes bytes bytes bytes byt".to_vec(),
                "e45ca518b42e266ad98e165e706ffb60",
                "d1137a4d634cfece924dbc3bf6790648bd5cff7de0e7b99460211d0daef3d79a295c688858f3b34b9cbd6eebae81daf6b734d4d498b6714f1c1d",
            ),
            (
                key(Aes128Sha256, RFC_8009_KEY_128),
                2,
                counting(6),
                "7bca285e2fd4130fb55b1a5c83bc5b24",
                "84d7f30754ed987bab0bf3506beb09cfb55402cef7e6877ce99e247e52d16ed4421dfdf8976c",
            ),
            (
                key(Aes128Sha256, RFC_8009_KEY_128),
                2,
                counting(21),
                "a7a4e29a4728ce10664fb64e49ad3fac",
                "720f73b18d9859cd6ccb4346115cd336c70f58edc0c4437c5573544c31c813bce1e6d072c186b39a413c2f92ca9b8334a287ffcbfc",
            ),
            (
                key(Aes256Sha384, RFC_8009_KEY_256),
                2,
                counting(16),
                "53bf8a0d105265d4e276428624ce5e63",
                "bc47ffec7998eb91e8115cf8d19dac4bbbe2e163e87dd37f49beca92027764f68cf51f14d798c2273f35df574d1f932e40c4ff255b36a266",
            ),
        ] {
            let confounder = hex::decode(confounder).unwrap().try_into().unwrap();
            assert_eq!(hex::encode(key.encrypt(usage, confounder, &message)), sealed);
            assert_eq!(key.decrypt(usage, &hex::decode(sealed).unwrap()), Some(message));
        }
    }

    #[test]
    fn a_message_that_is_cut_or_changed_or_for_another_usage_is_refused() {
        for enctype in [Aes128Sha1, Aes256Sha1, Aes128Sha256, Aes256Sha384] {
            let key = Key::from_random(enctype, &[7; 32]);
            let sealed = key.encrypt(2, [1; 16], &counting(20));
            assert_eq!((key.decrypt(2, &sealed), key.decrypt(11, &sealed)), (Some(counting(20)), None));
            for index in 0..sealed.len() {
                let mut changed = sealed.clone();
                changed[index] ^= 1;
                assert_eq!((key.decrypt(2, &sealed[..index]), key.decrypt(2, &changed)), (None, None));
            }
        }
    }
}
