//! Checking a lifecycle configuration as AWS does.

use std::collections::BTreeSet;

use md5::{Digest, Md5};
use onefold_objects::{Expiration, Filter, FilterForm, Lifecycle, Noncurrent, Rule};
use s3s::dto::{
    BucketLifecycleConfiguration, LifecycleExpiration, LifecycleRule, LifecycleRuleAndOperator,
    LifecycleRuleFilter, NoncurrentVersionExpiration,
};

use crate::error::{Error, Result, error};
use crate::response::stored_time;
use crate::tags;

const MAX_RULES: usize = 1000;
const MAX_ID: usize = 255;
const MAX_KEPT: u32 = 100;
/// Of all ids, prefixes and tags. Every access node has every bucket's rules in memory.
const MAX_TEXT: usize = 128 << 10;

pub fn checked(configuration: BucketLifecycleConfiguration) -> Result<Lifecycle> {
    if !(1..=MAX_RULES).contains(&configuration.rules.len()) {
        return Err(error!(MalformedXML, "A lifecycle configuration has from 1 to 1,000 rules."));
    }
    let mut rules = configuration.rules.into_iter().map(rule).collect::<Result<Vec<_>>>()?;
    for (place, rule) in rules.iter_mut().enumerate().filter(|(_, rule)| rule.id.is_empty()) {
        // So the same document, sent again, changes nothing.
        let digest = Md5::digest(format!("{place} {rule:?}"));
        rule.id = hex_simd::encode_to_string(digest, hex_simd::AsciiCase::Lower);
    }
    let mut ids = BTreeSet::new();
    if let Some(rule) = rules.iter().find(|rule| !ids.insert(&rule.id)) {
        return Err(error!(InvalidArgument, "Two rules have the ID {:?}.", rule.id));
    }
    let text = |Rule { id, filter: Filter { prefix, tags, .. }, .. }: &Rule| {
        let tags = tags.iter().flat_map(|(key, value)| [key, value]);
        tags.chain(prefix).chain([id]).map(String::len).sum::<usize>()
    };
    if rules.iter().map(text).sum::<usize>() > MAX_TEXT {
        return Err(error!(InvalidRequest, "The IDs, prefixes and tags of all rules are at most 128 KiB."));
    }
    Ok(Lifecycle(rules))
}

pub fn no_transitions() -> Error {
    error!(InvalidStorageClass, "There is no storage class that objects could move to.")
}

fn rule(given: LifecycleRule) -> Result<Rule> {
    let id = given.id.unwrap_or_default();
    if id.chars().count() > MAX_ID {
        return Err(error!(InvalidArgument, "A rule's ID is at most 255 characters."));
    }
    let enabled = match given.status.as_str() {
        "Enabled" => true,
        "Disabled" => false,
        _ => return Err(error!(MalformedXML, "A rule's Status is Enabled or Disabled.")),
    };
    if given.transitions.is_some() || given.noncurrent_version_transitions.is_some() {
        return Err(no_transitions());
    }
    let abort = given.abort_incomplete_multipart_upload;
    let rule = Rule {
        id,
        enabled,
        filter: filter(given.prefix, given.filter)?,
        expiration: given.expiration.map(expiration).transpose()?,
        noncurrent: given.noncurrent_version_expiration.map(noncurrent).transpose()?,
        abort_after: abort.map(|it| positive(it.days_after_initiation, "DaysAfterInitiation")).transpose()?,
    };
    let Filter { form, ref tags, larger_than, smaller_than, .. } = rule.filter;
    let selects = !tags.is_empty() || larger_than.or(smaller_than).is_some();
    let fault = match rule {
        Rule { expiration: None, noncurrent: None, abort_after: None, .. } => "A rule needs an action.",
        Rule { abort_after: Some(_), .. } if selects => {
            "AbortIncompleteMultipartUpload cannot be filtered by tag or size."
        }
        Rule { expiration: Some(Expiration::Markers(true)), .. } if selects => {
            "ExpiredObjectDeleteMarker cannot be filtered by tag or size."
        }
        Rule { noncurrent: Some(Noncurrent { keep: Some(_), .. }), .. } if form == FilterForm::Bare => {
            "NewerNoncurrentVersions needs a Filter."
        }
        _ => return Ok(rule),
    };
    Err(error!(InvalidRequest, "{fault}"))
}

fn filter(prefix: Option<String>, given: Option<LifecycleRuleFilter>) -> Result<Filter> {
    let (form, all) = match (prefix, given) {
        (prefix @ Some(_), None) => {
            (FilterForm::Bare, LifecycleRuleAndOperator { prefix, ..Default::default() })
        }
        (
            None,
            Some(LifecycleRuleFilter { and, object_size_greater_than, object_size_less_than, prefix, tag }),
        ) => {
            let sizes = [object_size_greater_than, object_size_less_than].map(|size| size.is_some());
            if [and.is_some(), prefix.is_some(), tag.is_some()].iter().chain(&sizes).filter(|it| **it).count()
                > 1
            {
                return Err(error!(MalformedXML, "A Filter has one condition. Put several in an And."));
            }
            let tags = tag.map(|tag| vec![tag]);
            let single =
                LifecycleRuleAndOperator { object_size_greater_than, object_size_less_than, prefix, tags };
            and.map_or((FilterForm::Single, single), |and| (FilterForm::And, and))
        }
        _ => return Err(error!(MalformedXML, "A rule has either a Filter or a Prefix.")),
    };
    let size = |size: Option<i64>| {
        size.map(u64::try_from).transpose().map_err(|_| error!(InvalidArgument, "A size cannot be negative."))
    };
    let (larger_than, smaller_than) = (size(all.object_size_greater_than)?, size(all.object_size_less_than)?);
    if smaller_than.is_some_and(|bound| bound <= larger_than.unwrap_or(0)) {
        return Err(error!(InvalidArgument, "ObjectSizeLessThan must be above 0 and ObjectSizeGreaterThan."));
    }
    if all.prefix.as_ref().is_some_and(|prefix| !s3s::path::check_key(prefix)) {
        return Err(error!(InvalidRequest, "A prefix is at most 1,024 bytes."));
    }
    let tags = tags::from_xml(all.tags.unwrap_or_default(), tags::ON_OBJECT)?;
    Ok(Filter { form, prefix: all.prefix, tags, larger_than, smaller_than })
}

fn expiration(given: LifecycleExpiration) -> Result<Expiration> {
    match (given.days, given.date.map(stored_time), given.expired_object_delete_marker) {
        (days @ Some(_), None, None | Some(false)) => positive(days, "Days").map(Expiration::Days),
        (None, Some(date), None | Some(false)) if date == date.next_midnight() => Ok(Expiration::Date(date)),
        (None, Some(_), None | Some(false)) => Err(error!(InvalidArgument, "A Date must be a midnight UTC.")),
        (None, None, Some(go)) => Ok(Expiration::Markers(go)),
        _ => Err(error!(MalformedXML, "An Expiration has one of Days, Date and ExpiredObjectDeleteMarker.")),
    }
}

fn noncurrent(given: NoncurrentVersionExpiration) -> Result<Noncurrent> {
    let keep = given.newer_noncurrent_versions.map(|keep| positive(Some(keep), "NewerNoncurrentVersions"));
    let keep = keep.transpose()?;
    if keep.is_some_and(|keep| keep > MAX_KEPT) {
        return Err(error!(InvalidArgument, "NewerNoncurrentVersions is at most 100."));
    }
    Ok(Noncurrent { days: positive(given.noncurrent_days, "NoncurrentDays")?, keep })
}

fn positive(number: Option<i32>, name: &str) -> Result<u32> {
    let number = u32::try_from(number.ok_or_else(|| error!(MalformedXML, "{name} is missing."))?);
    number
        .ok()
        .filter(|&number| number > 0)
        .ok_or_else(|| error!(InvalidArgument, "{name} must be positive."))
}
