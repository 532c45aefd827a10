//! Setting, reading and deleting a bucket's CORS rules.

use http::{HeaderName, StatusCode};
use onefold_objects::CorsRule;
use s3s::dto::{CORSConfiguration, CORSRule};

use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::Level::Bucket;
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty};
use crate::xml::{self, Xml};

const MAX_DOCUMENT: usize = 64 << 10;
const MAX_RULES: usize = 100;
const MAX_ID: usize = 255;
const METHODS: [&str; 5] = ["GET", "PUT", "HEAD", "POST", "DELETE"];

pub const OPERATIONS: &[Operation] = &[
    operation("GetBucketCors", "GET", Bucket, &["cors"], Action::GetBucketCORS, |call| Box::pin(get(call))),
    operation("PutBucketCors", "PUT", Bucket, &["cors"], Action::PutBucketCORS, |call| Box::pin(put(call)))
        .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
    operation("DeleteBucketCors", "DELETE", Bucket, &["cors"], Action::PutBucketCORS, |call| {
        Box::pin(delete(call))
    }),
];

async fn get(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    if bucket.cors.is_empty() {
        return Err(error!(NoSuchCORSConfiguration, "The bucket has no CORS rules."));
    }
    Ok(Xml::document("CORSConfiguration", |xml| {
        for rule in &bucket.cors {
            xml.element("CORSRule", |xml| {
                rule.id.iter().for_each(|id| xml.text("ID", id));
                rule.origins.iter().for_each(|origin| xml.text("AllowedOrigin", origin));
                rule.methods.iter().for_each(|method| xml.text("AllowedMethod", method));
                rule.headers.iter().for_each(|name| xml.text("AllowedHeader", name));
                rule.exposed.iter().for_each(|name| xml.text("ExposeHeader", name));
                rule.max_age_seconds.iter().for_each(|age| xml.value("MaxAgeSeconds", age));
            });
        }
    }))
}

async fn put(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let document = call.document(&Declared::new(&call.head)?).await?;
    if document.len() > MAX_DOCUMENT {
        return Err(error!(MaxMessageLengthExceeded, "A CORS configuration is at most 64 KiB."));
    }
    let rules = xml::parse::<CORSConfiguration>(&document)?.cors_rules;
    if !(1..=MAX_RULES).contains(&rules.len()) {
        return Err(error!(MalformedXML, "A CORS configuration has from 1 to 100 rules."));
    }
    set(&call, &bucket, rules.into_iter().map(vet).collect::<Result<_>>()?).await?;
    Ok(empty(StatusCode::OK))
}

async fn delete(call: Call<'_>) -> Result<Response> {
    set(&call, &*call.bucket()?, Vec::new()).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}

async fn set(call: &Call<'_>, bucket: &onefold_objects::Bucket, rules: Vec<CorsRule>) -> Result<()> {
    let change = |bucket: &mut onefold_objects::Bucket| {
        bucket.cors.clone_from(&rules);
        Ok(())
    };
    Ok(call.objects.configure_bucket(bucket, change).await.map(drop)?)
}

fn vet(rule: CORSRule) -> Result<CorsRule> {
    let age = rule.max_age_seconds.map(u32::try_from).transpose();
    let rule = CorsRule {
        id: rule.id,
        origins: rule.allowed_origins,
        methods: rule.allowed_methods,
        headers: rule.allowed_headers.unwrap_or_default(),
        exposed: rule.expose_headers.unwrap_or_default(),
        max_age_seconds: age.map_err(|_| error!(InvalidRequest, "MaxAgeSeconds cannot be negative."))?,
    };
    let is_name = |name: &&String| !name.contains('*') && HeaderName::try_from(*name).is_ok();
    if let Some(method) = rule.methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
        Err(error!(InvalidRequest, "{method:?} is not one of {}.", METHODS.join(", ")))
    } else if let Some(pattern) =
        rule.origins.iter().chain(&rule.headers).find(|it| it.matches('*').count() > 1)
    {
        Err(error!(InvalidRequest, "{pattern:?} has more than one wildcard."))
    } else if let Some(name) = rule.exposed.iter().find(|name| !is_name(name)) {
        Err(error!(InvalidRequest, "ExposeHeader {name:?} is not the name of one header."))
    } else if rule.id.as_ref().is_some_and(|id| id.chars().count() > MAX_ID) {
        Err(error!(InvalidRequest, "A rule's ID is at most 255 characters."))
    } else {
        Ok(rule)
    }
}
