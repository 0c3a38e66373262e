//! Stamps the time of the build, which ZooKeeper's tools expect in the version.

use std::time::UNIX_EPOCH;

fn main() {
    let now = || UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_secs();
    let built =
        std::env::var("SOURCE_DATE_EPOCH").map_or_else(|_| now(), |text| text.parse().expect("it is in seconds"));
    println!("cargo::rustc-env=QUORATE_BUILT_AT={built}");
    println!("cargo::rerun-if-env-changed=SOURCE_DATE_EPOCH");
    println!("cargo::rerun-if-changed=src");
}
