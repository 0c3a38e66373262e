//! Checks whether the history of a chaos run is linearizable.
//!
//! Registers are checked one by one: a history is linearizable when each object's part of it is.

mod history;
mod register;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use porcupine_rs::CheckResult;

use crate::history::Record;

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: quorate-linearizability HISTORY.jsonl")?;
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let mut registers = BTreeMap::<u32, Vec<Record>>::new();
    for record in serde_json::Deserializer::from_str(&text).into_iter::<Record>() {
        let record = record.with_context(|| format!("{path} is not a history"))?;
        registers.entry(record.register).or_default().push(record);
    }
    ensure!(!registers.is_empty(), "{path} holds no operation");

    for (number, records) in &registers {
        match register::check(records) {
            CheckResult::Ok => {}
            CheckResult::Illegal => bail!("register {number} is not linearizable"),
            CheckResult::Unknown => bail!("register {number} could not be checked in time"),
        }
    }
    println!("all {} registers are linearizable", registers.len());
    Ok(())
}
