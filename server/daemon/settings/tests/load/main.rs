//! Settings as a member loads them, from real files.

mod images;
mod jaas;
mod kerberos;
mod launchers;
mod refusals;
mod saved;
mod scripts;
mod values;

use std::fs;

use quorate_settings::{Environment, Settings};
use tempfile::TempDir;

const ALONE: &str = "dataDir=DIR\nclientPort=2181\n";
const THREE: &str = "dataDir=DIR\nclientPort=2181\nserver.1=a:2888:3888\nserver.2=b:2888:3888\nserver.3=c:2888:3888\n";

const REQUIRE_DIGEST: &str = "-Dzookeeper.enforce.auth.enabled=true -Dzookeeper.enforce.auth.schemes=digest";

/// A directory that `DIR` stands for in every file, flag and message.
struct Home {
    directory: TempDir,
    variables: Vec<(String, String)>,
}

impl Home {
    fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), variables: Vec::new() }
    }

    fn expand(&self, text: &str) -> String {
        let path = self.directory.path().to_str().unwrap();
        text.replace("DIR", path).replace(&format!("ZOOCFG{path}"), "ZOOCFGDIR")
    }

    fn file(self, name: &str, text: &str) -> Self {
        self.write(name, self.expand(text).as_bytes());
        self
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), self.expand(value)));
        self
    }

    fn flags(self, server: &str, common: &str) -> Self {
        self.variable("SERVER_JVMFLAGS", server).variable("JVMFLAGS", common)
    }

    fn environment(&self) -> Environment {
        self.variables.iter().cloned().collect()
    }

    /// The schemes that a lone member would require of its clients.
    fn required(&self) -> Result<Vec<String>, String> {
        Ok(self.load(ALONE)?.security.required_schemes)
    }

    fn load(&self, zoo_cfg: &str) -> Result<Settings, String> {
        self.load_bytes(self.expand(zoo_cfg).as_bytes())
    }

    fn load_bytes(&self, zoo_cfg: &[u8]) -> Result<Settings, String> {
        self.write("zoo.cfg", zoo_cfg);
        let shorten = |message: &str| message.replace(&self.expand("DIR/"), "");
        let mut settings = Settings::load(&self.directory.path().join("zoo.cfg"), &self.environment())
            .map_err(|error| shorten(&error.to_string()))?;
        settings.warnings = settings.warnings.iter().map(|warning| shorten(warning)).collect();
        Ok(settings)
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, beginning: &str) {
    let error = result.expect_err(beginning);
    assert!(error.starts_with(beginning) && !error.contains("hunter2"), "{error}");
}

/// Member 2 of three, with `extra` from line 6 on.
fn load_with(extra: &str) -> Result<Settings, String> {
    Home::new().file("myid", "2\n").load(&format!("{THREE}{extra}"))
}
