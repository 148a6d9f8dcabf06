//! Reads ModelQuota and ModelPrices documents. A misspelt key could lift a limit, so every key must be known.

use std::collections::BTreeSet;

use bumpalo::Bump;

use crate::api::{
    Failure, Form, Label, Period, Price, Quota, QuotaBook, QuotaEntry, QuotaLimits, QuotaScope,
};
use crate::field_error::{
    FieldError, FieldErrors, Verdict, absent, between, equal, items, matches, named, one_of,
    present, repeated, signed,
};
use crate::json::{Fields, MAX_SAFE_INTEGER, Parser, Reading, Shape, Value};
use crate::objects::origin::Origin;
use crate::objects::selector::Selector;
use crate::pattern::{MODEL_NAME, Pattern, SUBDOMAIN};
use crate::resolve::check_objects;

const API_VERSION: &str = "celln-authz/v1";
const MAX_MISTAKES: usize = 2000;
const MAX_NAMESPACES: i64 = 4096;
const LIMIT_DECIMALS: usize = 6;
const PRICE_DECIMALS: usize = 9;
/// The most characters that an amount of money may have without quotes. A longer number may have been rounded before it
/// reached the component.
const MAX_UNQUOTED_LENGTH: usize = 15;

const CURRENCY: Pattern = Pattern::new(Form::Currency, |text| {
    text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_uppercase())
});
const ORIGIN: Pattern = Pattern::new(Form::Origin, |text| {
    Origin::of(&format!("{text}/")).is_ok_and(|origin| origin.text == text)
});

pub fn read_quotas(documents: &[Vec<u8>]) -> Result<QuotaBook, Failure> {
    let arena = Bump::new();
    let Reader { mut book, selectors, .. } = Reader::of(documents, &arena)?;
    for (entry, selector) in book.quotas.iter_mut().zip(selectors) {
        entry.requirements = selector.requirements();
    }
    Ok(book)
}

pub fn select_quotas(
    documents: &[Vec<u8>],
    namespaces: &[Vec<Label>],
) -> Result<Vec<Vec<u32>>, Failure> {
    items("", namespaces.len(), 0..=MAX_NAMESPACES).or_mistake("namespaces")?;
    let arena = Bump::new();
    let Reader { book, selectors, .. } = Reader::of(documents, &arena)?;
    if let Some(mistake) = book.faults.into_iter().next() {
        return Err(Failure::Mistake(mistake));
    }
    let select = |labels: &Vec<Label>| {
        let labels = Value::object(
            &arena,
            labels.iter().map(|label| (&*label.key, Value::from(&*label.value))),
        );
        let selecting =
            (0..).zip(&selectors).filter(|(_, selector)| selector.selects(labels.members()));
        selecting.map(|(position, _)| position).collect()
    };
    Ok(namespaces.iter().map(select).collect())
}

struct Reader<'a> {
    book: QuotaBook,
    /// The selector of each of the book's quotas, in the same order.
    selectors: Vec<Selector<'a>>,
    names: BTreeSet<&'a str>,
    priced: BTreeSet<(String, String)>,
    /// The errors in the document that is being read.
    errors: FieldErrors,
}

impl<'a> Reader<'a> {
    fn of(documents: &'a [Vec<u8>], arena: &'a Bump) -> Result<Self, Failure> {
        check_objects(documents.iter()).map_err(Failure::Mistake)?;
        let mut reader = Self {
            book: QuotaBook {
                quotas: Vec::new(),
                prices: Vec::new(),
                currency: None,
                faults: Vec::new(),
            },
            selectors: Vec::new(),
            names: BTreeSet::new(),
            priced: BTreeSet::new(),
            errors: FieldErrors::default(),
        };
        let mut parser = Parser::new(arena);
        for (position, json) in (0..).zip(documents) {
            let read =
                parser.with_any_number(json).and_then(|document| reader.add(document, position));
            reader.errors.add(read);
            let errors = std::mem::take(&mut reader.errors);
            let room = MAX_MISTAKES - reader.book.faults.len();
            let faults = errors
                .iter()
                .take(room)
                .map(|field_error| field_error.mistake("documents", Some(position as usize)));
            reader.book.faults.extend(faults);
        }
        Ok(reader)
    }

    fn add(&mut self, document: Value<'a>, position: u32) -> Result<(), FieldError> {
        let (api_version, kind, name) = Reading::of(document, Shape::Closed, |fields| {
            fields.members("metadata");
            fields.members("spec");
            (fields.text("apiVersion"), fields.text("kind"), document.at("/metadata/name"))
        })
        .finish()?;
        equal("/apiVersion", api_version, API_VERSION)?;
        one_of("/kind", kind, &["ModelQuota", "ModelPrices"])?;
        present("/metadata/name", !name.is_null())?;
        let name =
            name.as_str().ok_or_else(|| FieldError::unshown("/metadata/name", Form::JsonString))?;
        matches("/metadata/name", name, SUBDOMAIN)?;
        present("/spec", !document.at("/spec").is_null())?;
        if kind == "ModelPrices" {
            return self.add_prices(document.at("/spec"));
        }
        if !self.names.insert(name) {
            return Err(repeated("/metadata/name", name));
        }
        self.add_quota(name, document.at("/spec"), position)
    }

    /// Reads a spec. Unknown keys are recorded, and a value of the wrong type is returned as the error.
    fn read<T>(
        &mut self,
        spec: Value<'a>,
        read: impl FnOnce(&mut Fields<'a, '_>) -> T,
    ) -> Result<T, FieldError> {
        let Reading { value, wrong_type, unknown } = Reading::of(spec, Shape::Closed, read);
        self.errors.add_under("/spec", &unknown);
        wrong_type.map_or(Ok(value), |field_error| Err(field_error.under("/spec")))
    }

    fn note<T>(&mut self, read: Result<T, FieldError>) -> Option<T> {
        read.map_err(|field_error| self.errors.add(Err(field_error))).ok()
    }

    fn add_quota(&mut self, name: &str, spec: Value<'a>, document: u32) -> Result<(), FieldError> {
        let (selector, per, period, limits) = self.read(spec, |spec| {
            let limits = spec.object("limits", |limits| {
                // A key with no value is kept, so that it is reported and is not read as "no limit".
                ["requests", "inputTokens", "outputTokens", "cost"]
                    .map(|name| (name, limits.has(name).then_some(limits.any(name))))
            });
            (Selector::read(spec), spec.text("per"), spec.nullable_text("period"), limits)
        })?;
        self.errors.add_under("/spec/namespaceSelector", &selector.errors());
        self.errors.add(present("/spec/limits", limits.iter().any(|(_, value)| value.is_some())));
        let [requests, input_tokens, output_tokens, cost] = limits.map(|(name, value)| {
            let path = format!("/spec/limits/{name}");
            self.note(if name == "cost" {
                money(&path, value?, LIMIT_DECIMALS)
            } else {
                count(&path, value?, 0)
            })
        });
        let scopes = [
            ("run", QuotaScope::Run),
            ("namespace", QuotaScope::Namespace),
            ("all", QuotaScope::All),
        ];
        let (_, per) = named("/spec/per", per, &scopes, |(name, _)| name)?;
        let periods = [("day", Period::Day), ("week", Period::Week), ("month", Period::Month)];
        let period = match per {
            QuotaScope::Run => absent("/spec/period", period.is_some()).map(|()| None)?,
            _ => Some(
                named("/spec/period", period.unwrap_or_default(), &periods, |(name, _)| name)?.1,
            ),
        };
        if self.errors.is_empty() {
            let limits = QuotaLimits { requests, input_tokens, output_tokens, cost };
            let quota = Quota { name: name.into(), per, period, limits };
            self.book.quotas.push(QuotaEntry { document, quota, requirements: Vec::new() });
            self.selectors.push(selector);
        }
        Ok(())
    }

    fn add_prices(&mut self, spec: Value<'a>) -> Result<(), FieldError> {
        let (currency, rows) = self.read(spec, |spec| {
            let names = ["input", "cachedInput", "cacheWrite", "output", "maxInputTokens"];
            let row = |row: &mut Fields<'a, '_>| {
                (row.text("origin"), row.text("model"), names.map(|name| row.any(name)))
            };
            (spec.text("currency"), spec.objects("models", row))
        })?;
        matches("/spec/currency", currency, CURRENCY)?;
        equal(
            "/spec/currency",
            currency,
            self.book.currency.get_or_insert_with(|| currency.into()),
        )?;
        for (index, row) in rows.into_iter().enumerate() {
            let price = read_price(row).and_then(|price| {
                let is_new = self.priced.insert((price.origin.clone(), price.model.clone()));
                if is_new { Ok(price) } else { Err(repeated("/model", &price.model)) }
            });
            let price = self
                .note(price.map_err(|field_error| {
                    field_error.under(format_args!("/spec/models/{index}"))
                }));
            self.book.prices.extend(price);
        }
        Ok(())
    }
}

fn read_price((origin, model, numbers): (&str, &str, [Value<'_>; 5])) -> Result<Price, FieldError> {
    let [input, cached_input, cache_write, output, max_input_tokens] = numbers;
    // The value is not shown, because a wrong origin may be a whole URL with a key in it.
    matches("/origin", origin, ORIGIN).map_err(FieldError::without_found)?;
    matches("/model", model, MODEL_NAME)?;
    let input = money("/input", input, PRICE_DECIMALS)?;
    let or_input = |path, value: Value<'_>| {
        if value.is_null() { Ok(input) } else { money(path, value, PRICE_DECIMALS) }
    };
    Ok(Price {
        origin: origin.into(),
        model: model.into(),
        input,
        cached_input: or_input("/cachedInput", cached_input)?,
        cache_write: or_input("/cacheWrite", cache_write)?,
        output: money("/output", output, PRICE_DECIMALS)?,
        max_input_tokens: (!max_input_tokens.is_null())
            .then(|| count("/maxInputTokens", max_input_tokens, 1))
            .transpose()?,
    })
}

fn count(path: &str, value: Value<'_>, least: i64) -> Result<u64, FieldError> {
    let Value::Integer(number) = value else {
        return Err(wrong_form(path, Form::JsonInteger, value));
    };
    between(path, number, least..=signed(MAX_SAFE_INTEGER)).map(|()| number.unsigned_abs())
}

/// Reads a decimal amount, with or without quotes, and returns it multiplied by ten to the power of `decimals`.
fn money(path: &str, value: Value<'_>, decimals: usize) -> Result<u64, FieldError> {
    let text = match value {
        Value::String(text) => Some(text.into()),
        Value::Integer(_) | Value::Real(_) => {
            Some(value.compact()).filter(|text| text.len() <= MAX_UNQUOTED_LENGTH)
        }
        _ => None,
    };
    let units = text.and_then(|text: String| {
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let fraction = fraction.trim_end_matches('0');
        let digits = format!("{whole}{fraction:0<decimals$}");
        let is_decimal = !whole.is_empty()
            && fraction.len() <= decimals
            && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse().ok().filter(|units| is_decimal && *units <= 10_u64.pow(18))
    });
    units.ok_or_else(|| wrong_form(path, Form::Money, value))
}

fn wrong_form(path: &str, form: Form, value: Value<'_>) -> FieldError {
    let found = value.as_str().map_or_else(|| value.compact(), Into::into);
    FieldError {
        found: (!value.is_null()).then(|| crate::field_error::shown(&found)),
        ..FieldError::unshown(path, form)
    }
}
