//! The text of a shell variable, as far as it can be known without running anything.

use crate::{Place, printable};

/// Why a piece of text may not be what a shell would have had.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Uncertainty {
    /// Only a launcher that we do not know could have set this variable. The piece is empty, as in a shell.
    Unset(String),
    /// It is there in one branch only.
    Conditional,
    /// It would come from a command or the like. The piece is empty.
    Computed,
}

impl Uncertainty {
    pub fn cause(&self) -> String {
        match self {
            Self::Unset(name) => format!("${}, which is not set", printable(name)),
            Self::Conditional => "a condition, which quorate does not evaluate".into(),
            Self::Computed => "a command or an expansion that quorate does not run".into(),
        }
    }
}

/// It has no `Debug`, since it may hold a password.
#[derive(Clone)]
pub(super) struct Piece {
    pub text: String,
    pub place: Place,
    pub uncertainty: Option<Uncertainty>,
}

#[derive(Clone, Default)]
pub(super) struct Value(pub Vec<Piece>);

impl Value {
    pub fn known(text: &str, place: Place) -> Self {
        Self(vec![Piece { text: text.into(), place, uncertainty: None }])
    }

    pub fn uncertain(uncertainty: Uncertainty, place: Place) -> Self {
        Self(vec![Piece { text: String::new(), place, uncertainty: Some(uncertainty) }])
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|piece| piece.text.as_str()).collect()
    }

    /// The most serious uncertainty, and where it arose.
    pub fn uncertainty(&self) -> Option<(&Uncertainty, &Place)> {
        let uncertainties = self.0.iter().filter_map(|piece| Some((piece.uncertainty.as_ref()?, &piece.place)));
        uncertainties.min_by_key(|(uncertainty, _)| match uncertainty {
            Uncertainty::Computed => 0,
            Uncertainty::Conditional => 1,
            Uncertainty::Unset(_) => 2,
        })
    }

    /// Whether it is the same in every shell that has our environment.
    pub fn is_certain(&self) -> bool {
        matches!(self.uncertainty(), None | Some((Uncertainty::Unset(_), _)))
    }

    pub fn may_be_empty(&self) -> bool {
        self.0.iter().all(|piece| piece.text.is_empty() || piece.uncertainty.is_some())
    }

    /// `place` is the command that may or may not run.
    pub fn conditional(mut self, place: &Place) -> Self {
        for piece in self.0.iter_mut().filter(|piece| piece.uncertainty != Some(Uncertainty::Computed)) {
            (piece.uncertainty, piece.place) = (Some(Uncertainty::Conditional), place.clone());
        }
        self
    }

    /// Both texts, of which a shell would have had one.
    pub fn either(one: Self, other: Self, place: &Place) -> Self {
        // An empty side adds no space, so that the uncertainty stays within the word that the value is put into.
        let gap = if one.text().is_empty() || other.text().is_empty() { "" } else { " " };
        Self([one.0, Self::known(gap, place.clone()).0, other.0].concat()).conditional(place)
    }

    /// Splits at white space, as a shell does with an unquoted variable. With `honour_quotes` it does as the JVM does
    /// with its own variables, and yields `None` if a quote stays open.
    pub fn words(&self, honour_quotes: bool) -> Option<Vec<Self>> {
        let (mut words, mut word, mut quote) = (Vec::new(), Self::default(), None);
        for piece in &self.0 {
            let part = |text| Piece { text, place: piece.place.clone(), uncertainty: piece.uncertainty.clone() };
            let mut text = String::new();
            for c in piece.text.chars() {
                match (quote, c) {
                    (None, '"' | '\'') if honour_quotes => quote = Some(c),
                    (Some(open), c) if c == open => quote = None,
                    (None, c) if c.is_whitespace() => {
                        word.0.extend((!text.is_empty()).then(|| part(std::mem::take(&mut text))));
                        words.push(std::mem::take(&mut word));
                    }
                    _ => text.push(c),
                }
            }
            let marks_word = match piece.uncertainty {
                // Appending to a variable that is not set is the usual way to start one.
                Some(Uncertainty::Unset(_)) => !word.0.is_empty(),
                Some(_) => piece.text.is_empty(),
                None => false,
            };
            if !text.is_empty() || marks_word {
                word.0.push(part(text));
            }
        }
        words.push(word);
        words.retain(|word| !word.0.is_empty());
        quote.is_none().then_some(words)
    }
}
