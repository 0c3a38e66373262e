//! Bytes from a peer are refused, or mean the same when encoded again.

#![no_main]

use quorate_zab::{Ballot, Message, decode, encode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(ballot) = decode::<Ballot>(bytes) {
        let mut again = Vec::new();
        encode(&ballot, &mut again);
        assert_eq!(decode::<Ballot>(&again).unwrap(), ballot);
    }
    assert_eq!(Message::decode(bytes).ok(), decode(bytes).ok());
    if let Ok(message) = decode::<Message>(bytes) {
        let mut again = Vec::new();
        encode(&message, &mut again);
        assert_eq!(decode::<Message>(&again).unwrap(), message);
    }
});
