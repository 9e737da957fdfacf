//! Walking a document without building it.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Part, fold};

/// Fails as soon as the expanded document outweighs the budget.
pub(super) fn weigh(document: serde_yaml::Deserializer, budget: &mut usize) -> serde_yaml::Result<()> {
    Weigh(budget).deserialize(document)
}

struct Weigh<'a>(&'a mut usize);

impl Weigh<'_> {
    fn spend<E: de::Error>(&mut self, weight: usize) -> Result<(), E> {
        *self.0 = self
            .0
            .checked_sub(weight)
            .ok_or_else(|| E::custom("the file expands past the limit of 4 million values"))?;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Weigh<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(mut self, deserializer: D) -> Result<(), D::Error> {
        self.spend(1)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Weigh<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value with no YAML tag")
    }

    accept!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_unit(), visit_none());

    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<(), E> {
        self.spend(text.len() / 16)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Weigh(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key_seed(Weigh(self.0))?.is_some() {
            fields.next_value_seed(Weigh(self.0))?;
        }
        Ok(())
    }
}

/// The library tells a line only in an error, so this walks to the value and fails there.
pub(super) fn line_of(document: serde_yaml::Deserializer, path: &[Part]) -> Option<usize> {
    Some(Seek(path).deserialize(document).err()?.location()?.line())
}

struct Seek<'a>(&'a [Part]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("nothing")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Some((Part::Index(index), rest)) = self.0.split_first() else { return Err(de::Error::custom("here")) };
        for _ in 0..*index {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest))?;
        Err(de::Error::custom("here"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        if let Some((Part::Key(wanted), rest)) = self.0.split_first() {
            while let Some(found) = fields.next_key_seed(Key { wanted, last: rest.is_empty() })? {
                if found {
                    fields.next_value_seed(Seek(rest))?;
                } else {
                    fields.next_value::<IgnoredAny>()?;
                }
            }
        }
        Err(de::Error::custom("here"))
    }
}

/// Tells whether a key is the wanted one, and fails on it if the path ends there.
struct Key<'a> {
    wanted: &'a str,
    last: bool,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        match fold(key) == fold(self.wanted) {
            true if self.last => Err(E::custom("here")),
            found => Ok(found),
        }
    }
}
