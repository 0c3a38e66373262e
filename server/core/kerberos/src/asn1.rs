//! The one shape that Kerberos gives DER: a sequence whose fields each have an explicit, numbered tag.

use der::asn1::{AnyRef, GeneralizedTime};
use der::{Decode, Encode, ErrorKind, Reader, SliceReader, Tag, TagNumber, Tagged};

/// A ticket's encrypted part has the most.
const MAX_FIELDS: usize = 11;

pub struct Fields<'a>([Option<AnyRef<'a>>; MAX_FIELDS]);

pub fn application(number: u32) -> Tag {
    Tag::Application { constructed: true, number: TagNumber(number) }
}

pub fn contents(value: AnyRef<'_>, tag: Tag) -> der::Result<&[u8]> {
    if value.tag() == tag { Ok(value.value()) } else { Err(ErrorKind::Failed.into()) }
}

fn elements(sequence: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let (mut reader, mut elements) = (SliceReader::new(contents(sequence, Tag::Sequence)?)?, Vec::new());
    while !reader.is_finished() {
        elements.push(reader.decode()?);
    }
    Ok(elements)
}

impl<'a> Fields<'a> {
    /// Of `[APPLICATION number] SEQUENCE`.
    pub fn of_message(message: AnyRef<'a>, number: u32) -> der::Result<Self> {
        Self::of(AnyRef::from_der(contents(message, application(number))?)?)
    }

    /// Fields with higher numbers than we know are extensions, and are skipped.
    fn of(sequence: AnyRef<'a>) -> der::Result<Self> {
        let mut fields = [None; MAX_FIELDS];
        for element in elements(sequence)? {
            let Tag::ContextSpecific { constructed: true, number } = element.tag() else {
                return Err(ErrorKind::Failed.into());
            };
            if let Some(field) = fields.get_mut(number.0 as usize)
                && field.replace(AnyRef::from_der(element.value())?).is_some()
            {
                return Err(ErrorKind::Failed.into());
            }
        }
        Ok(Self(fields))
    }

    /// Reads a field with one of the other methods, if it is there.
    pub fn optional<T>(&self, number: usize, read: fn(&Self, usize) -> der::Result<T>) -> der::Result<Option<T>> {
        self.0[number].map(|_| read(self, number)).transpose()
    }

    pub fn any(&self, number: usize) -> der::Result<AnyRef<'a>> {
        self.0[number].ok_or(ErrorKind::Failed.into())
    }

    pub fn sequence(&self, number: usize) -> der::Result<Self> {
        Self::of(self.any(number)?)
    }

    pub fn int32(&self, number: usize) -> der::Result<i32> {
        self.any(number)?.decode_as()
    }

    /// Some implementations send the upper half of the range as negative numbers.
    pub fn uint32(&self, number: usize) -> der::Result<u32> {
        self.any(number)?.decode_as::<u32>().or_else(|_| Ok(self.int32(number)?.cast_unsigned()))
    }

    pub fn octets(&self, number: usize) -> der::Result<&'a [u8]> {
        contents(self.any(number)?, Tag::OctetString)
    }

    pub fn string(&self, number: usize) -> der::Result<&'a [u8]> {
        contents(self.any(number)?, Tag::GeneralString)
    }

    pub fn strings(&self, number: usize) -> der::Result<Vec<&'a [u8]>> {
        elements(self.any(number)?)?.into_iter().map(|element| contents(element, Tag::GeneralString)).collect()
    }

    /// Flag 0 is the highest bit of the first byte.
    pub fn flags(&self, number: usize) -> der::Result<&'a [u8]> {
        contents(self.any(number)?, Tag::BitString)?.get(1..).ok_or(ErrorKind::Failed.into())
    }

    pub fn time(&self, number: usize) -> der::Result<GeneralizedTime> {
        self.any(number)?.decode_as()
    }
}

pub fn encode(value: &impl Encode) -> Vec<u8> {
    value.to_der().expect("no value here is near DER's limit on length")
}

pub fn tagged(tag: Tag, contents: &[u8]) -> Vec<u8> {
    encode(&AnyRef::new(tag, contents).expect("no value here is near DER's limit on length"))
}

/// Takes each field's number and encoding.
pub fn sequence(fields: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let field = |(number, value): &(u32, Vec<u8>)| {
        tagged(Tag::ContextSpecific { constructed: true, number: TagNumber(*number) }, value)
    };
    tagged(Tag::Sequence, &fields.iter().flat_map(field).collect::<Vec<_>>())
}

pub fn message(number: u32, fields: &[(u32, Vec<u8>)]) -> Vec<u8> {
    tagged(application(number), &sequence(fields))
}
