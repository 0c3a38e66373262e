//! Whatever a client sends, the member answers in whole frames, serves the next client, and can replay its log.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use quorate_fuzz::{Edit, SingleMember, handshake, requests};
use quorate_storage::MemoryDisk;
use quorate_wire::{ConnectResponse, split_frame};

static REQUESTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(requests);

#[derive(Arbitrary, Debug)]
struct Input {
    handshake_edit: Option<Edit>,
    /// The upper half of every xid, if they have 64 bits.
    long_xids: Option<[u8; 4]>,
    /// A sample's number, and edits to all of it but its length.
    requests: Vec<(u8, Vec<Edit>)>,
    unframed: Vec<u8>,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let mut stream = handshake();
    if input.long_xids.is_some() {
        // The version, and no compression.
        stream.splice(4..8, [0, 0, 0, 11, 0]);
        stream[3] += 1;
    }
    input.handshake_edit.iter().for_each(|edit| edit.apply(&mut stream));
    for (sample, edits) in &input.requests {
        let mut body = REQUESTS[usize::from(*sample) % REQUESTS.len()][4..].to_vec();
        body.splice(..0, input.long_xids.into_iter().flatten());
        edits.iter().for_each(|edit| edit.apply(&mut body));
        stream.extend((body.len() as u32).to_be_bytes());
        stream.extend(body);
    }
    stream.extend(&input.unframed);

    let disk = MemoryDisk::new(0);
    let mut member = SingleMember::open(&disk, 1).unwrap();
    let output = member.serve(&stream);
    let mut rest = output.as_slice();
    while !rest.is_empty() {
        rest = split_frame(rest, usize::MAX).unwrap().expect("a whole frame").rest;
    }

    let response = member.serve(&handshake());
    assert!(!ConnectResponse::decode(response.get(4..).expect("the next client is served")).unwrap().is_expired());

    let digest = member.digest();
    drop(member);
    assert_eq!(SingleMember::open(&disk, 2).expect("the log can be replayed").digest(), digest);
});
