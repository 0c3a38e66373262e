//! Random requests over a few names, so that they often collide. Most are valid; some are bad in each way that matters.

use std::borrow::Cow;

use quorate_wire::{
    Acl, AddWatchMode, Create, CreateMode, CreateOp, OpCode, Perms, Read, Request, SetWatches, WatcherType, Write,
};
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::script::Frame;

const DATA: &[Option<&[u8]>] = &[None, Some(b""), Some(b"x"), Some(b"hello"), Some(b"\0\xff\r\n"), Some(&[7; 40])];

const LIMITS: &[&str] = &[
    "count=2,bytes=-1",
    "count=-1,bytes=5",
    "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=3",
    "count=-1,bytes=-1=;byteHardLimit=20;countHardLimit=-1",
    "count=1,bytes=1=;byteHardLimit=60;countHardLimit=5",
];

const GOOD_IDS: &[(&str, &str)] = &[
    ("world", "anyone"),
    ("world", "anyone"),
    ("auth", ""),
    ("digest", "ann:i9V/d2HTT0sehGWzvQcFNipywIQ="),
    ("digest", "bob:LcrmCNs/wfVD+i5a5yaz89GyjIM="),
    ("digest", ":x"),
    ("digest", "a:b:"),
    ("ip", "127.0.0.1"),
    ("ip", "127.9.9.9/8"),
    ("ip", "127.000.000.001"),
    ("ip", "127.0.0.2/31"),
    ("ip", "10.0.0.0/0"),
    ("ip", "::1"),
    ("ip", "2001:db8::/32"),
];

const BAD_IDS: &[(&str, &str)] = &[
    ("world", "nobody"),
    ("super", ""),
    ("", ""),
    ("unknown", "x"),
    ("digest", "ann"),
    ("digest", "ann:"),
    ("digest", "a:b:c"),
    ("ip", "127.0.0"),
    ("ip", "127.0.0.256"),
    ("ip", "127.0.0.1/33"),
    ("ip", "127.0.0.1/"),
    ("ip", "::1/129"),
    ("ip", "fe80::1%1"),
    ("ip", "localhost"),
    ("sasl", "ann"),
    ("x509", "CN=ann"),
];

/// The subtree in use.
pub struct Subtree {
    free: String,
    limited: String,
}

impl Subtree {
    pub fn numbered(number: u64) -> Self {
        Self { free: format!("/free{number}"), limited: format!("/limited{number}") }
    }

    pub fn paths_to_create(&self) -> [String; 5] {
        let Self { free, limited } = self;
        let quota = format!("/zookeeper/quota{limited}");
        [free.clone(), format!("{free}/a"), limited.clone(), quota.clone(), format!("{quota}/a")]
    }
}

pub struct Requests {
    random: ChaCha8Rng,
    pub subtree: Subtree,
}

impl Requests {
    pub fn new(random: ChaCha8Rng) -> Self {
        Self { random, subtree: Subtree::numbered(0) }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("there is a choice")
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.random_ratio(1, count)
    }

    pub fn frame(&mut self, request: &Request<'_>) -> Frame {
        let mut frame = Frame::new();
        request.encode(self.random.random_range(0..=i32::MAX), &mut frame);
        frame
    }

    pub fn path(&mut self) -> String {
        let depth = self.pick(&[1, 1, 1, 1, 2, 2, 2, 3]);
        let names = ["/a", "/a", "/a", "/a", "/b", "/b", "/b", "/ab", "/é界", "/a0000000001"];
        (0..depth).fold(self.subtree.free.clone(), |path, _| path + self.pick(&names))
    }

    fn any_path(&mut self) -> Cow<'static, str> {
        match self.random.random_range(0..60) {
            0 => self.pick(&["a", "a/b", "//", "//a", "/missing/a", "/\0"]).into(),
            1 | 2 => (self.path() + self.pick(&["/", "//a", "/.", "/..", "/../a", "/...", "\0", "\n", "\u{85}", "😀"]))
                .into(),
            _ => self.path().into(),
        }
    }

    fn readable_path(&mut self) -> Cow<'static, str> {
        match self.random.random_range(0..100) {
            0 => self.pick(&["/", "/zookeeper", "/zookeeper/quota"]).into(),
            1..8 => self.subtree.free.clone().into(),
            _ => self.any_path(),
        }
    }

    fn version(&mut self) -> i32 {
        self.pick(&[-1, -1, -1, -1, -1, -1, 0, 0, 1, 2, -2])
    }

    fn acl(&mut self) -> Vec<Acl> {
        if !self.one_in(5) {
            return Acl::open();
        }
        let entry = |this: &mut Self| {
            let ids = if this.one_in(8) { BAD_IDS } else { GOOD_IDS };
            let (scheme, id) = this.pick(ids);
            Acl::new(Perms(this.pick(&[31, 31, 31, 30, 29, 27, 23, 15, 16, 1, 0, 63, -1])), scheme, id)
        };
        (0..self.pick(&[0, 1, 1, 1, 2, 2, 2, 3, 4])).map(|_| entry(self)).collect()
    }

    fn create(&mut self, path: Cow<'static, str>) -> Write<'static> {
        let mut flags = self.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 3, 4, 4, 5, 5, 6]);
        let ttl = CreateOp::Ttl { ttl_ms: self.pick(&[1 << 30, 1 << 30, 1 << 30, 1, (1 << 40) - 1, 1 << 40, 0, -1]) };
        let op = match CreateMode::from_code(flags) {
            _ if self.one_in(20) => self.pick(&[CreateOp::Create, CreateOp::Create2, CreateOp::Container, ttl]),
            Some(CreateMode::Container) => CreateOp::Container,
            Some(mode) if mode.is_ttl() => ttl,
            _ => self.pick(&[CreateOp::Create, CreateOp::Create2]),
        };
        // Apache logs a TTL create with other flags and no TTL, and every member then dies applying it.
        if op == (CreateOp::Ttl { ttl_ms: -1 }) {
            flags = CreateMode::Ttl.code();
        }
        // Apache's leader takes such a node for ephemeral until it commits, and its tree then makes a container.
        if op == CreateOp::Container && CreateMode::from_code(flags).is_some_and(CreateMode::is_ephemeral) {
            flags = CreateMode::Persistent.code();
        }
        if self.one_in(100) {
            flags = self.pick(&[7, -1, 256]);
        }
        Write::Create(Create { op, path, data: self.pick(DATA), acl: self.acl(), flags })
    }

    fn write(&mut self, path: Cow<'static, str>) -> Write<'static> {
        match self.random.random_range(0..10) {
            0..4 => self.create(path),
            4..7 => Write::Delete { path, version: self.version() },
            _ => Write::SetData { path, data: self.pick(DATA), version: self.version() },
        }
    }

    /// Often works on one path and below it, so that later operations depend on earlier ones.
    fn multi(&mut self) -> Write<'static> {
        let focus = self.path();
        let entry = |this: &mut Self| {
            let path =
                if this.one_in(3) { this.any_path() } else { (focus.clone() + this.pick(&["", "", "/a"])).into() };
            if this.one_in(5) { Write::Check { path, version: this.version() } } else { this.write(path) }
        };
        Write::Multi((0..self.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 5])).map(|_| entry(self)).collect())
    }

    fn read(&mut self, path: Cow<'static, str>) -> Read<'static> {
        let watch = self.random.random();
        match self.random.random_range(0..12) {
            0..3 => Read::Exists { path, watch },
            3..6 => Read::GetData { path, watch },
            6 | 7 => Read::GetChildren { path, watch },
            8 => Read::GetChildren2 { path, watch },
            9 | 10 => Read::GetAcl { path },
            _ => Read::GetAllChildrenNumber { path },
        }
    }

    fn multi_read(&mut self) -> Read<'static> {
        let entry = |this: &mut Self| match (this.readable_path(), this.random.random()) {
            (path, watch) if this.one_in(2) => Read::GetData { path, watch },
            (path, watch) => Read::GetChildren { path, watch },
        };
        Read::Multi((0..self.random.random_range(0..5)).map(|_| entry(self)).collect())
    }

    pub fn watches(&mut self) -> SetWatches<'static> {
        let newer = self.one_in(2);
        let mut paths = |wanted: bool| {
            let count = if wanted { self.random.random_range(0..4) } else { 0 };
            (0..count).map(|_| self.path().into()).collect()
        };
        let (data, exist, child) = (paths(true), paths(true), paths(true));
        SetWatches { relative_zxid: 0, data, exist, child, persistent: paths(newer), recursive: paths(newer) }
    }

    pub fn any(&mut self) -> Frame {
        let (path, readable) = (self.any_path(), self.readable_path());
        let request = match self.random.random_range(0..200) {
            0..70 => Request::Write(self.write(path)),
            70..90 => Request::Write(self.multi()),
            90..94 => Request::Write(Write::SetAcl { path, acl: self.acl(), version: self.version() }),
            94 => {
                let path = self.pick(&["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"]).into();
                let delete = Write::Delete { path, version: -1 };
                Request::Write(if self.one_in(2) { delete } else { self.write("/".into()) })
            }
            95..165 => Request::Read(self.read(readable)),
            165..170 => Request::Read(self.multi_read()),
            170..174 => {
                let prefix = if self.one_in(3) { self.pick(&["", " ", "/", " / ", "/free"]).into() } else { readable };
                Request::Read(Read::GetEphemerals { prefix })
            }
            174..180 => Request::AddWatch { path: readable, mode: self.pick(AddWatchMode::ALL) },
            180..186 => Request::CheckWatches { path: readable, watcher: self.pick(WatcherType::ALL) },
            186..196 => Request::RemoveWatches { path: readable, watcher: self.pick(WatcherType::ALL) },
            // Apache echoes a character above U+FFFF as invalid UTF-8.
            196 => Request::Sync { path: Some(path.replace('😀', "").into()) },
            197 => Request::WhoAmI,
            _ => Request::Ping,
        };
        let frame = self.frame(&request);
        if self.one_in(40) { self.damage(&request, frame) } else { frame }
    }

    fn damage(&mut self, request: &Request<'_>, mut frame: Frame) -> Frame {
        const BODY: usize = 12;
        let starts_with_path = !matches!(request.opcode(), OpCode::Multi | OpCode::MultiRead) && frame.len() > BODY;
        let path_end = match frame[BODY..].first_chunk() {
            Some(length) if starts_with_path => BODY + 4 + u32::from_be_bytes(*length) as usize,
            _ => BODY,
        };
        let (last, is_write) = (frame.len() - 1, matches!(request, Request::Write(_)));
        match self.random.random_range(0..5) {
            // Apache's followers never answer a write that its leader cannot decode.
            0 if !is_write => frame.truncate(self.random.random_range(BODY..=frame.len())),
            1 if starts_with_path && !has_bad_mode(request) => {
                drop(frame.splice(BODY..path_end, (-1i32).to_be_bytes()))
            }
            2 if path_end > BODY + 4 => frame[path_end - 1] = 0xff,
            3 if !is_write && last >= BODY && last >= path_end => frame[last] = 9,
            _ => frame.extend_from_slice(b"surplus"),
        }
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame
    }

    pub fn quota_request(&mut self) -> Frame {
        let quota = format!("/zookeeper/quota{}", self.subtree.limited) + self.pick(&["", "", "/a"]);
        let (name, text) = match self.one_in(2) {
            true => ("zookeeper_limits", self.pick(LIMITS)),
            false => ("zookeeper_stats", "count=0,bytes=0"),
        };
        let (path, data) = (format!("{quota}/{name}"), text.as_bytes());
        let subject = self.subtree.limited.clone() + self.pick(&["/a", "/a", "/b", "/c", "/a/a", "/a/b"]);
        let request = match self.random.random_range(0..40) {
            0..7 => Request::Write(Write::Create(Create::new(path, data, CreateMode::Persistent))),
            7 | 8 => Request::Write(Write::SetData { path: path.into(), data: Some(data), version: -1 }),
            9 => Request::Write(Write::Delete { path: path.into(), version: -1 }),
            10..16 => Request::Read(Read::GetData { path: format!("{quota}/zookeeper_stats").into(), watch: true }),
            _ => Request::Write(self.write(subject.into())),
        };
        self.frame(&request)
    }
}

/// With a null path as well, such a create has two faults, and the servers name different ones.
fn has_bad_mode(request: &Request<'_>) -> bool {
    matches!(request, Request::Write(Write::Create(create))
        if matches!(create.op, CreateOp::Ttl { .. }) || !(0..=CreateMode::Container.code()).contains(&create.flags))
}
