//! Which files the launchers source, and in what order.

use std::path::{Path, PathBuf};

use super::script::Script;
use super::{Environment, Flags};
use crate::Error;

const ZOOKEEPER_ENV: &str = "zookeeper-env.sh";
const JAVA_ENV: &str = "java.env";
const DEBIAN_ENVIRONMENT: &str = "environment";

/// The directories that may have been Apache's configuration directory.
pub(super) fn directories(environment: &Environment, zoo_cfg: Option<&Path>) -> Vec<PathBuf> {
    let mut directories =
        Vec::from_iter(environment.get("ZOOCFGDIR").filter(|path| !path.is_empty()).map(PathBuf::from));
    if let Some((zoo_cfg, beside)) = zoo_cfg.and_then(|file| Some((file, file.parent()?))) {
        // A link to Apache's zoo.cfg stands for its directory. In a ConfigMap every file is a link, and is read once.
        if [ZOOKEEPER_ENV, JAVA_ENV, DEBIAN_ENVIRONMENT].iter().all(|name| is_absent(&beside.join(name)))
            && zoo_cfg.is_symlink()
        {
            directories.extend(zoo_cfg.canonicalize().ok().and_then(|target| Some(target.parent()?.to_owned())));
        }
        directories.retain(|other| !is_same(other, beside));
        directories.push(beside.into());
    }
    directories
}

pub(super) fn read_as_zk_env<'a>(
    environment: &'a Environment,
    directory: &Path,
    flags: &mut Flags,
) -> Result<Script<'a>, Error> {
    let mut script = Script::new(environment, directory);
    script.read_if_present(&directory.join(ZOOKEEPER_ENV), flags)?;
    script.read_if_present(&directory.join(JAVA_ENV), flags)?;
    // The first file may have sent `zkEnv.sh` elsewhere for the second.
    let moved = script.assigned("ZOOCFGDIR").map(|value| PathBuf::from(value.text()));
    if let Some(moved) = moved.filter(|moved| !is_same(moved, directory)) {
        script.read_if_present(&moved.join(JAVA_ENV), flags)?;
    }
    Ok(script)
}

pub(super) fn read_as_debian<'a>(
    environment: &'a Environment,
    directory: &Path,
    flags: &mut Flags,
) -> Result<Script<'a>, Error> {
    let mut script = Script::new(environment, directory);
    if !directory.join(DEBIAN_ENVIRONMENT).is_dir() {
        script.read_if_present(&directory.join(DEBIAN_ENVIRONMENT), flags)?;
    }
    let absolute = std::path::absolute(directory.join(".")).unwrap_or_default();
    if let Some(package) = absolute.ancestors().find(|ancestor| ancestor.ends_with("etc/zookeeper")) {
        script.read_if_present(&package.with_file_name("default/zookeeper"), flags)?;
    }
    Ok(script)
}

/// A dangling link is a missing mount, which must not be treated as an absent file.
pub(super) fn is_absent(file: &Path) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    file.symlink_metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

fn is_same(directory: &Path, other: &Path) -> bool {
    // Joining `.` turns the empty path into the current directory.
    let [directory, other] = [directory, other].map(|path| path.join(".").canonicalize().ok());
    directory.is_some() && directory == other
}
