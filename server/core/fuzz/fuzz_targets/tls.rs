//! No record or suspended state may panic the TLS record layer. It yields only what the client encrypted, in order,
//! within its bounds on memory, and the client can decrypt all that it sends.

#![no_main]

use arbitrary::Arbitrary;
use quorate_tls_records::testing::{SUITES, connect, held_bytes};
use quorate_tls_records::{MAX_INPUT_BYTES, MAX_OUTPUT_BYTES, RecordLayer};

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Raw(&'a [u8]),
    /// Encrypted as it should be, which reaches the decoders behind the cipher.
    Record {
        content_type: u8,
        content: &'a [u8],
        padding: u16,
    },
    UpdateKey,
    Read {
        input: u16,
        room: u8,
    },
    Write(&'a [u8]),
    Close,
    Resume,
    ResumeDamaged {
        offset: u16,
        byte: u8,
    },
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Step<'_>>)| {
    let (mut client, mut server) = connect(SUITES[usize::from(input.0) % SUITES.len()], 0);
    let (mut wire, mut sent, mut received) = (Vec::new(), Vec::new(), Vec::new());
    for step in input.1 {
        match step {
            Step::Raw(bytes) => {
                wire.extend_from_slice(bytes);
            }
            Step::Record { content_type, content, padding } => {
                let content_type = 20 + content_type % 5;
                wire.extend(client.seal(content_type, content, usize::from(padding / 2)));
                if content_type == 23 {
                    sent.extend_from_slice(content);
                }
            }
            Step::UpdateKey => client.update_sending_key(),
            Step::Read { input, room } => {
                let mut room = vec![0; room.into()];
                let count = server.read(&mut room).transpose().unwrap_or_else(|| {
                    let limit = server.input_limit(room.len()).min(input.into()).min(wire.len());
                    server.handle_input(&mut Vec::from_iter(wire.drain(..limit)), &mut room)
                });
                let Ok(count) = count else { break };
                received.extend_from_slice(&room[..count]);
            }
            Step::Write(bytes) => {
                client.receive(&mut server);
                let _ = server.write(bytes);
            }
            Step::Close => server.close(),
            Step::Resume => server = RecordLayer::resume(&server.suspend().unwrap()).unwrap(),
            Step::ResumeDamaged { offset, byte } => {
                let mut state = server.suspend().unwrap();
                let offset = usize::from(offset) % state.len();
                state[offset] = byte;
                if let Ok(mut server) = RecordLayer::resume(&state) {
                    let _ = (server.handle_input(&mut wire, &mut []), server.write(b"reply"));
                }
                return;
            }
        }
        let (input, output) = held_bytes(&server);
        assert!(input <= MAX_INPUT_BYTES && output <= MAX_OUTPUT_BYTES);
    }
    assert!(sent.starts_with(&received));
    client.receive(&mut server);
});
