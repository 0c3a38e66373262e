//! From a principal to the id that `sasl` ACLs name, by the rules that Apache ZooKeeper takes.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::PrincipalName;

static RULE: LazyLock<regex::Regex> = LazyLock::new(|| {
    let syntax = r"(?x) ^ RULE: \[ (?<count>[0-9]+) : (?<format>[^\]]*) \]
        (?: \( (?<filter>[^)]*) \) )?
        (?: s/ (?<from>[^/]*) / (?<to>[^/]*) / (?<all>g)? )?";
    regex::Regex::new(syntax).expect("it is constant")
});

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub rules: Rules,
    pub default_realm: Option<String>,
    /// `kerberos.removeHostFromPrincipal`
    pub remove_host: bool,
    /// `kerberos.removeRealmFromPrincipal`
    pub remove_realm: bool,
}

/// `security.auth_to_local`
#[derive(Clone, Debug)]
pub struct Rules {
    text: String,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Custom { components: usize, format: Template, filter: Option<Regex>, substitution: Option<Substitution> },
}

#[derive(Clone, Debug)]
struct Substitution {
    from: Regex,
    to: Template,
    is_global: bool,
}

/// Text in which `$` and a digit stand for a part of the name, or for a group.
#[derive(Clone, Debug)]
struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Literal(char),
    Reference(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rule {number} {problem}")]
pub struct RuleError {
    number: usize,
    problem: &'static str,
}

impl Mapping {
    /// A name that no rule shortens stays whole. Apache would take the client's own word for it.
    pub fn id(&self, name: &PrincipalName) -> String {
        let short = self.rules.rules.iter().find_map(|rule| rule.apply(name, self.default_realm.as_deref()));
        let Some(primary) = short.filter(|short| !short.is_empty() && !short.contains(['/', '@'])) else {
            return name.to_string();
        };
        let instance = name.instance.iter().filter(|_| !self.remove_host).flat_map(|instance| ["/", instance]);
        let realm = ["@", &name.realm].into_iter().filter(|_| !self.remove_realm);
        [primary.as_str()].into_iter().chain(instance).chain(realm).collect()
    }
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let (rule, after) = Rule::parse(rest).map_err(|problem| RuleError { number: rules.len() + 1, problem })?;
            rules.push(rule);
            rest = after.trim_start();
        }
        Ok(Self { text: text.into(), rules })
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self { text: "DEFAULT".into(), rules: vec![Rule::Default] }
    }
}

impl PartialEq for Rules {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Rules {}

impl Rule {
    fn parse(text: &str) -> Result<(Self, &str), &'static str> {
        if let Some(rest) = text.strip_prefix("DEFAULT") {
            return Ok((Self::Default, rest));
        }
        let found = RULE.captures(text).ok_or("is neither DEFAULT nor RULE:[n:format](regex)s/from/to/g")?;
        let rest = &text[found.get_match().end()..];
        if rest.starts_with('L') || rest.starts_with("/L") {
            return Err("ends in Hadoop's L, which ZooKeeper does not have");
        }
        // In Java, `\d`, `\w` and `(?i)` know only ASCII. With Unicode's, a lookalike name would pass for another.
        let compile = |pattern: &str| {
            RegexBuilder::new(pattern)
                .unicode(false)
                .build()
                .map_err(|_| "has a regular expression that is invalid, or uses look-around or a backreference")
        };
        let components = found["count"].parse().map_err(|_| "has too many components")?;
        let format = Template::parse(&found["format"], components, false)?;
        let filter = found.name("filter").map(|filter| compile(&format!("^(?:{})$", filter.as_str()))).transpose()?;
        let substitution = found.name("from").map(|from| {
            let from = compile(from.as_str())?;
            let to = Template::parse(&found["to"], from.captures_len() - 1, true)?;
            Ok::<_, &str>(Substitution { from, to, is_global: found.name("all").is_some() })
        });
        Ok((Self::Custom { components, format, filter, substitution: substitution.transpose()? }, rest))
    }

    fn apply(&self, name: &PrincipalName, default_realm: Option<&str>) -> Option<String> {
        let Self::Custom { components, format, filter, substitution } = self else {
            return (default_realm == Some(&name.realm)).then(|| name.primary.clone());
        };
        let parts: Vec<_> = [&name.realm, &name.primary].into_iter().chain(&name.instance).collect();
        let text = (parts.len() - 1 == *components).then(|| format.fill(|index| parts[index].as_bytes()))?;
        if filter.as_ref().is_some_and(|filter| !filter.is_match(&text)) {
            return None;
        }
        let Some(Substitution { from, to, is_global }) = substitution else { return String::from_utf8(text).ok() };
        let replace = |groups: &Captures<'_>| to.fill(|index| groups.get(index).map_or(&[], |group| group.as_bytes()));
        String::from_utf8(from.replacen(&text, usize::from(!is_global), replace).into_owned()).ok()
    }
}

impl Template {
    /// As in Java, a reference takes as many digits as keep it in range.
    fn parse(text: &str, highest: usize, has_escapes: bool) -> Result<Self, &'static str> {
        let (mut pieces, mut chars) = (Vec::new(), text.chars().peekable());
        let extend = |index: usize, c: char| {
            index.checked_mul(10)?.checked_add(c.to_digit(10)? as usize).filter(|index| *index <= highest)
        };
        while let Some(c) = chars.next() {
            pieces.push(match c {
                '\\' if has_escapes => Piece::Literal(chars.next().ok_or("ends its replacement with a backslash")?),
                '$' => {
                    let first = chars.next().and_then(|c| extend(0, c));
                    let mut index =
                        first.ok_or("has a $ that is not followed by the number of a component or group")?;
                    while let Some(longer) = chars.peek().and_then(|c| extend(index, *c)) {
                        (index, _) = (longer, chars.next());
                    }
                    Piece::Reference(index)
                }
                c => Piece::Literal(c),
            });
        }
        Ok(Self(pieces))
    }

    fn fill<'a>(&self, value: impl Fn(usize) -> &'a [u8]) -> Vec<u8> {
        let mut text = Vec::new();
        for piece in &self.0 {
            match *piece {
                Piece::Literal(c) => text.extend(c.encode_utf8(&mut [0; 4]).bytes()),
                Piece::Reference(index) => text.extend(value(index)),
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(rules: &str, (remove_host, remove_realm): (bool, bool), name: &str) -> String {
        let rules = Rules::parse(rules).unwrap();
        Mapping { rules, default_realm: Some("R".into()), remove_host, remove_realm }
            .id(&PrincipalName::parse(name, None).unwrap())
    }

    #[test]
    fn the_host_and_the_realm_are_removed_each_by_its_setting() {
        let ids = [(false, false), (true, false), (false, true), (true, true)].map(|it| id("DEFAULT", it, "a/h@R"));
        assert_eq!(ids, ["a/h@R", "a@R", "a/h", "a"]);
    }

    #[test]
    fn the_first_rule_that_matches_gives_the_name() {
        let rules = r"RULE:[2:$1@$0](nn@.*\.ORG)s/.*/hdfs/ RULE:[1:$1@$0](.*@AD)s/(.)(.*)@.*/$2_$1\$0/
            RULE:[2:$2;$1](admin;.*)s/admin;|-//g RULE:[1:$1](x)DEFAULT";
        for (name, expected) in [
            ("nn/h@A.ORG", "hdfs"),
            ("ann@AD", "nn_a$0"),
            ("a-b-c/admin@S", "abc"),
            ("x@S", "x"),
            ("bob/h@R", "bob"),
            ("xx@S", "xx@S"),
            ("snn/h@A.ORG", "snn/h@A.ORG"),
        ] {
            assert_eq!(id(rules, (true, true), name), expected);
        }
    }

    #[test]
    fn a_foreign_realm_or_an_unusable_result_leaves_the_name_whole() {
        for rules in ["DEFAULT", "RULE:[1:$1@$0] RULE:[1:$1]", "RULE:[1:$1]s/.*//", ""] {
            assert_eq!(id(rules, (true, true), "hbase@OTHER"), "hbase@OTHER", "{rules}");
        }
    }

    #[test]
    fn an_error_names_the_rule_and_the_cause() {
        for (rules, beginning) in [
            ("DEFAULT RULE:[1:$1]s/a/b/L", "rule 2 ends in Hadoop's L"),
            ("RULE:[1:$2]", "rule 1 has a $"),
            ("RULE:[1:$1]s/a/$1/", "rule 1 has a $"),
            ("RULE:[1:$1]([)", "rule 1 has a regular expression"),
            ("default", "rule 1 is neither"),
        ] {
            let error = Rules::parse(rules).unwrap_err().to_string();
            assert!(error.starts_with(beginning), "{error}");
        }
    }
}
