//! The little of `krb5.conf` that matters to an acceptor. The rest is for clients, and is not checked.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive<'a> {
    Include(&'a str),
    IncludeDirectory(&'a str),
    DefaultRealm(&'a str),
    ClockSkew { seconds: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("clockskew is not a duration; write it in seconds, as clockskew = 300")]
pub struct BadClockSkew {
    pub line: usize,
}

/// In the order of the file. Of two values for one setting, the first counts.
pub fn parse(text: &str) -> Result<Vec<Directive<'_>>, BadClockSkew> {
    let (mut directives, mut is_libdefaults, mut depth) = (Vec::new(), false, 0_usize);
    for (index, line) in text.lines().map(str::trim).enumerate() {
        match (line.split_once(char::is_whitespace), line.split_once('=')) {
            _ if line.starts_with(['#', ';']) => {}
            _ if line.starts_with('[') => (is_libdefaults, depth) = (line.starts_with("[libdefaults]"), 0),
            _ if line.starts_with('}') => depth = depth.saturating_sub(1),
            _ if line == "{" => depth += 1,
            (Some(("include", path)), _) => directives.push(Directive::Include(path.trim())),
            (Some(("includedir", path)), _) => directives.push(Directive::IncludeDirectory(path.trim())),
            (_, Some((_, value))) if value.trim() == "{" => depth += 1,
            (_, Some((key, value))) if is_libdefaults && depth == 0 => {
                match (key.trim(), value.trim().trim_matches('"')) {
                    (_, "") => {}
                    ("default_realm", realm) => directives.push(Directive::DefaultRealm(realm)),
                    ("clockskew", value) => {
                        let seconds = duration_s(value).ok_or(BadClockSkew { line: index + 1 })?;
                        directives.push(Directive::ClockSkew { seconds });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    Ok(directives)
}

/// `300`, `5m`, `1h 30m`, or `h:m[:s]`.
fn duration_s(text: &str) -> Option<u32> {
    let add =
        |total: u32, number: &str, unit: u32| total.checked_add(number.trim().parse::<u32>().ok()?.checked_mul(unit)?);
    if text.contains(':') {
        return text.splitn(3, ':').zip([3_600, 60, 1]).try_fold(0, |total, (number, unit)| add(total, number, unit));
    }
    let units = [('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];
    text.split_inclusive(units.map(|(letter, _)| letter)).try_fold(0, |total, part| {
        let with_unit = units.iter().find_map(|&(letter, unit)| Some((part.strip_suffix(letter)?, unit)));
        let (number, unit) = with_unit.unwrap_or((part, 1));
        add(total, number, unit)
    })
}

#[cfg(test)]
mod tests {
    use super::Directive::*;
    use super::*;

    #[test]
    fn only_the_top_of_libdefaults_counts() {
        let text = "includedir /etc/krb5.conf.d/\n[appdefaults]\n clockskew = x\n[libdefaults]\n# default_realm = OLD\n\
            A.ORG = {\n default_realm = INNER\n }\n default_realm = \"A.ORG\"\n clockskew=2m\n[realms]\ninclude /b";
        let expected =
            [IncludeDirectory("/etc/krb5.conf.d/"), DefaultRealm("A.ORG"), ClockSkew { seconds: 120 }, Include("/b")];
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn durations_are_read_as_mit_writes_them() {
        assert_eq!(["300", "5m", "4m 60s", "0:05", "0:04:60"].map(duration_s), [Some(300); 5]);
        assert_eq!(["soon", "-1", "5 # minutes", "99999999d", "1:2:3:4"].map(duration_s), [None; 5]);
        assert_eq!(parse("[libdefaults]\nclockskew = soon"), Err(BadClockSkew { line: 2 }));
    }
}
